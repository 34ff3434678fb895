"""Every small slip that can be made in a piece of code, one at a time."""

import ast
import copy

OTHER = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mult],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Break: [ast.Continue],
}
OTHER_NAME = {"min": "max", "max": "min", "any": "all", "reversed": "list", "argmax": "argmin"}
OTHER_NAME |= {"startswith": "endswith"}


def mutants(source):
    """Each is a description, and the changed source."""
    tree = ast.parse(source)
    lines = ast.unparse(tree).split("\n")
    for place, parent in enumerate(ast.walk(tree)):
        for field, value in ast.iter_fields(parent):
            for index, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
                for other in slips(node):
                    changed = list(ast.walk(mutant := copy.deepcopy(tree)))[place]
                    if index is None:
                        setattr(changed, field, other)
                    else:
                        getattr(changed, field)[index] = other
                    text = ast.unparse(ast.fix_missing_locations(mutant))
                    old, new = next(
                        pair for pair in zip(lines, text.split("\n"), strict=False) if len(set(pair)) > 1
                    )
                    yield (f"no {old.strip()}" if new.strip() == "pass" else new.strip()), text


def slips(node):
    yield from (kind() for kind in OTHER.get(type(node), []))
    match node:
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            yield from (
                ast.Constant(value + 1),
                ast.Constant(value - 1 if isinstance(value, int) else value / 2),
            )
        case ast.Constant(str(value)) if value.strip():
            yield ast.Constant("?")
        case ast.Name(name) if name in OTHER_NAME:
            yield ast.Name(OTHER_NAME[name])
        case ast.Attribute(owner, name) if name in OTHER_NAME:
            yield ast.Attribute(owner, OTHER_NAME[name])
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.BinOp(left=left, right=right):
            yield from (left, right)
        case ast.BoolOp(values=values):
            yield from values
        case ast.Subscript(whole, ast.Slice()):
            yield whole
        case ast.Call(ast.Name("sorted"), [first, *_]):
            yield first
        case ast.Expr() | ast.Assign() | ast.AugAssign() | ast.Delete() | ast.If() | ast.Return():
            yield ast.Pass()
