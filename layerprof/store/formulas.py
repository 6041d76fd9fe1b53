"""Arithmetic over columns. A formula's syntax tree is interpreted; it is never passed to eval."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerprof.base import limits
from layerprof.base.errors import InputError, format_choices
from layerprof.base.formatting import format_count
from layerprof.store import columns
from layerprof.store.baseline import Baselines
from layerprof.store.group_lookup import GroupLookup, Values

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "min": np.minimum,
    "max": np.maximum,
    "fmin": np.fmin,  # ignores an empty cell
}
# These functions evaluate their argument in another row.
LOOKUPS = ("at_one_thread", "of_baseline")
MAX_DEPTH = 100

Lookup = Callable[[Values], Values]


def parse_formula(formula: str, known_columns: Iterable[str], key: str = "formula") -> ast.expr:
    """Return the syntax tree of `formula`.

    Raises an InputError that names `key` unless `formula` is arithmetic over `known_columns`.
    """
    names = list(known_columns)

    def make_error(reason: str) -> InputError:
        return InputError(f"{key} = {formula[:80]!r} is not valid: {reason}")

    def check_node(node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise make_error(f"its nesting exceeds the limit of {MAX_DEPTH} levels")
        if (name := _get_column_name(node)) is not None:
            if name not in names:
                raise make_error(f"{name} is not a numeric column{format_choices(name, names)}")
            return
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                operands = []
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                operands = [left, right]
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                operands = [operand]
            case ast.Call(ast.Name(name), operands, []) if name in (*FUNCTIONS, *LOOKUPS):
                arity = FUNCTIONS[name].nin if name in FUNCTIONS else 1
                if len(operands) != arity:
                    raise make_error(f"{name} takes {format_count(arity, 'argument')}")
            case _:
                functions = ", ".join((*FUNCTIONS, *LOOKUPS))
                raise make_error(
                    f"it may contain only columns, numbers, + - * / ** and {functions}"
                )
        for operand in operands:
            check_node(operand, depth + 1)

    if len(formula) > limits.FORMULA_CHARACTERS:
        raise make_error(f"it exceeds the limit of {limits.FORMULA_CHARACTERS} characters")
    try:
        tree = ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise make_error("it cannot be parsed as arithmetic") from None
    check_node(tree, 0)
    return tree


def compute_derived_columns(
    df: pd.DataFrame,
    params: Sequence[str],
    metrics: Mapping[str, str],
    problem_params: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Return a copy of `df` with the derived columns and `metrics`. Non-finite values are NaN."""
    series_columns = [name for name in (*columns.POINT, *params) if name != "omp_threads"]
    is_single_thread = df["omp_threads"].isin([1]).to_numpy(bool)
    lookups: dict[str, Lookup] = {
        "at_one_thread": GroupLookup(df, series_columns, is_single_thread),
        "of_baseline": Baselines(df, params, problem_params).build_lookup(),
    }
    names, computed = list(df.columns), dict[str, Values]()

    def get_column(name: str) -> Values:
        if name in computed:
            return computed[name]
        return pd.to_numeric(df[name], errors="coerce").to_numpy(float, na_value=np.nan)

    for name, formula in {**columns.DERIVED, **metrics}.items():
        tree = parse_formula(formula, dict.fromkeys([*names, *computed]), name)
        with np.errstate(all="ignore"):
            values = _evaluate_node(tree, get_column, lookups, len(df))
        computed[name] = np.where(np.isfinite(values), values, np.nan)
    other_columns = df.drop(columns=list(computed), errors="ignore")
    combined = pd.concat([other_columns, pd.DataFrame(computed, df.index)], axis="columns")
    return combined[list(dict.fromkeys([*names, *computed]))]


def find_input_columns(name: str, metrics: Mapping[str, str]) -> set[str]:
    """Return the non-derived columns that the column `name` depends on, or `name` if it is one."""
    formula = {**columns.DERIVED, **metrics}.get(name)
    if formula is None:
        return {name}
    identifiers = {_get_column_name(node) for node in ast.walk(ast.parse(formula.strip()))}
    operands = filter(None, identifiers - {name, *FUNCTIONS, *LOOKUPS})
    return {column for operand in operands for column in find_input_columns(operand, metrics)}


def _get_column_name(node: ast.AST) -> str | None:
    """A string literal names a column that is not an identifier, such as a native event."""
    match node:
        case ast.Name(name) | ast.Constant(str() as name):
            return name
    return None


def _evaluate_node(
    node: ast.expr, get_column: Callable[[str], Values], lookups: Mapping[str, Lookup], size: int
) -> Values:
    def evaluate_operand(operand: ast.expr) -> Values:
        return _evaluate_node(operand, get_column, lookups, size)

    if (name := _get_column_name(node)) is not None:
        return get_column(name)
    match node:
        case ast.BinOp(left, op, right):
            first, second = evaluate_operand(left), evaluate_operand(right)
            is_empty = np.isnan(first) | np.isnan(second)  # NaN ** 0 would be 1
            return np.where(is_empty, np.nan, OPERATORS[type(op)](first, second))
        case ast.UnaryOp(op, operand):
            return np.asarray(OPERATORS[type(op)](evaluate_operand(operand)))
        case ast.Call(ast.Name(name), [operand]) if name in LOOKUPS:
            return lookups[name](evaluate_operand(operand))
        case ast.Call(ast.Name(name), arguments):
            return np.asarray(FUNCTIONS[name](*map(evaluate_operand, arguments)))
    return np.full(size, float(ast.literal_eval(node)))
