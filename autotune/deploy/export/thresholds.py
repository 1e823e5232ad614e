"""Recognising restrictions that are thresholds: if one holds at two values, it holds between."""

import ast

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_MONOTONIC = ("ceil", "floor", "min", "max", "sqrt", "log2")


def is_threshold(restriction: ast.expr, name: str) -> bool:
    """Whether ``name`` occurs once, and its growth can change the outcome only once."""
    return _count(restriction, name) == 1 and _flips_once(restriction, name)


def _count(node: ast.expr, name: str) -> int:
    return sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))


def _flips_once(node: ast.expr, name: str) -> bool:
    match node:
        case ast.BoolOp(values=parts):
            return all(_flips_once(part, name) for part in parts if _count(part, name))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _flips_once(operand, name)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if isinstance(op, _ORDERINGS):
            return _monotonic(left, name) and _monotonic(right, name)
    return False


def _monotonic(node: ast.expr, name: str) -> bool:
    match node:
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return _monotonic(left, name) and _monotonic(right, name)
        case ast.BinOp(left=left, op=ast.Div() | ast.FloorDiv(), right=right):
            return _monotonic(left, name) and not _count(right, name)
        case ast.Call(func=ast.Name(id=function), args=parts) if function in _MONOTONIC:
            return all(_monotonic(part, name) for part in parts)
    return isinstance(node, ast.Name) or not _count(node, name)
