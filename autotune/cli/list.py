"""``autotune list``."""

from autotune.cli.output import JsonFlag, print_json


def list_problems(as_json: JsonFlag = False) -> None:
    """Show the built-in problems."""
    from autotune.frontends.catalog import problems
    from autotune.problem.config import describe
    from autotune.problem.planner import Planner

    documents = []
    for problem in problems():
        case = problem.case()
        space = Planner(problem, case).space
        documents.append(
            {
                "name": problem.name,
                "description": problem.description,
                "size": case.size,
                "named_sizes": problem.named_sizes,
                "precisions": list(problem.precisions),
                "layouts": list(problem.layouts),
                "parameters": space.parameters,
                "default": space.default,
            }
        )
        if not as_json:
            print(f"{problem.name}: {problem.description}")
            print(f"  size        {describe(case.size)}")
            if problem.named_sizes:
                print(f"  or          {', '.join(problem.named_sizes)}")
            print(f"  precisions  {', '.join(problem.precisions)}")
            if problem.layouts:
                print(f"  layouts     {', '.join(problem.layouts)}")
            print(f"  parameters  {', '.join(space.parameters)}")
    if as_json:
        print_json(documents)
