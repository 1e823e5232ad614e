"""A launcher in C++ for any problem: its sources, and the files that build them."""

from dataclasses import dataclass, field

from autotune.compile.flags import DEEP_EXPRESSIONS
from autotune.deploy.export.formulas import Printer
from autotune.deploy.export.kernels import Variant
from autotune.deploy.export.lookup import Lookup, render
from autotune.deploy.export.recipe import Member, Recipe, RecipeWriter
from autotune.deploy.export.text import identifiers
from autotune.problem.definition import Problem

_FILES = ("launch.h", "launch.cu", "launch.f90", "runtime.h", "build.mk", "build.cmake")


@dataclass
class Builds:
    """Preprocessor conditions that say which builds need a case or a variant."""

    number: int
    conditions: dict[str, None] = field(default_factory=dict)

    @property
    def condition(self) -> str:
        return " || \\\n    ".join(self.conditions)


def launcher_files(lookup: Lookup, header: str) -> dict[str, str]:
    """Generate the launcher's sources. ``header`` names the lookup's header beside them."""
    table, p = lookup.table, lookup.prefix
    scopes = [
        (number, scope)
        for number, scope in enumerate(table.scopes)
        if scope.target.vendor in ("NVIDIA", "AMD") and scope.rows
    ]
    if not table.index.problem or not scopes:
        return {}
    planners = [
        [table.index.planner(row.query, scope.target.limits[0]) for row in scope.rows]
        for _, scope in scopes
    ]
    names = identifiers(name for some in planners for each in some for name in each.arguments)
    codes = identifiers(scope.architecture for _, scope in scopes if scope.architecture)
    recipes: dict[Recipe, Builds] = {}
    variants: dict[Variant, Builds] = {}
    needs: dict[str, dict[Variant, None]] = {}
    vendors, cases = {}, []
    for (number, scope), some in zip(scopes, planners, strict=True):
        code = codes.get(scope.architecture, scope.target.vendor)
        vendors[code] = scope.target.vendor
        condition = f"{p.upper()}_FOR_{code}_"
        numbers = []
        for row, planner in zip(scope.rows, some, strict=True):
            recipe = RecipeWriter(planner, row.choice.config, names).recipe(scope.target, p)
            for builds in (
                recipes.setdefault(recipe, Builds(len(recipes))),
                variants.setdefault(recipe.variant, Builds(len(variants))),
            ):
                builds.conditions[condition] = None
            needs.setdefault(code, {})[recipe.variant] = None
            numbers.append(recipes[recipe].number)
        cases.append((number, condition, numbers))

    members: dict[str, Member] = {}
    for member in (member for recipe in recipes for member in recipe.members):
        if member.stride or member.name not in members:  # One layout may not use a stride.
            members[member.name] = member
    steps = [step for recipe in recipes for step in recipe.steps]
    facts = {
        "with_clusters": any(step.cluster for step in steps),
        "with_tensor_maps": any(step.has_tensor_maps for step in steps),
        "with_resident_grids": any(step.blocks_per_multiprocessor for step in steps),
        "header": header,
        "members": {
            group: [member for member in members.values() if member.group == group]
            for group in ("arrays", "reals", "integers")
        },
        "dimensions": table.index.problem.dimensions,
        "defaults": _defaults(lookup, table.index.problem),
        "formula": Printer({}, {n: f"double(size.{m})" for n, m in lookup.dimensions.items()}),
        "recipes": recipes,
        "variants": variants,
        "cases": cases,
        "vendors": vendors,
        "needs": needs,
        "deep_expressions": DEEP_EXPRESSIONS,
    }
    files = {f"{p}_{name}": render(f"{name}.j2", lookup, **facts) for name in _FILES}
    for variant, builds in variants.items():
        files[f"{variant.name}.cu"] = render("kernel.cu.j2", lookup, v=variant, builds=builds)
        files.update(variant.headers)
    return files


def _defaults(lookup: Lookup, problem: Problem) -> dict[str, int]:
    """What a Fortran caller may leave out of the size. A forgotten extent must not become ours."""
    ranges = [row.size_range for row in lookup.entries if row.size_range]
    safe = {
        name: value
        for name, value in lookup.constant_dimensions.items()
        if value == problem.dimensions[name].minimum
        or all(each.least[name] == each.most[name] for each in ranges)
    }
    return safe | {end: -1 for end in lookup.table.following if lookup.extents.get(end)}
