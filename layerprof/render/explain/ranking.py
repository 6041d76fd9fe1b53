"""Words the rankings of points and of settings."""

from layerprof.analysis.explain.ranking import (
    Ranking,
    SettingRanking,
    has_unchecked_races,
    is_unchecked,
)
from layerprof.analysis.ratios import is_tied
from layerprof.base.formatting import format_count, format_list, format_ratio
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    BREAK_TIE,
    format_threads,
    format_time,
    join_lines,
    join_sentences,
)
from layerprof.store.cases import describe_row
from layerprof.store.rows import TimedRow

MAX_LISTED_TIES = 20
DECLARE_RESULT = (
    "Trust no ranking yet: a call with no result to check may do nothing at all. List what it "
    "writes in buffers(), or override check()."
)
VERIFY_OUTPUT = "It ran without an error, but verify that its output is correct."
UNCHECKED_RACES = "It was not checked for data races."


@render_finding.register
def _render_ranking(ranking: Ranking, context: Context) -> Finding:
    best, worst, label = ranking.best, ranking.worst, context.format_label
    data = {
        "best": context.format_name(best),
        "worst": context.format_name(worst),
        "tied_with_best": list(map(context.format_name, ranking.best_ties[:MAX_LISTED_TIES])),
        "tied_with_worst": list(map(context.format_name, ranking.worst_ties[:MAX_LISTED_TIES])),
        "ratio": worst.ET / best.ET,
        "race_check": ranking.recommended.race_check,
    }
    if ranking.ranked_count == 1:
        predicate = "fits the CPUs" if ranking.oversubscribed_count else "was timed"
        title, text = f"One point {predicate}: {label(best)}", f"It takes {format_time(best)}."
        return Finding("ranking", title, text, "Sweep more variants or thread counts.", data)

    title = (
        f"Best: {label(best)}{' (a tie)' if ranking.best_ties else ''}. "
        f"Worst: {label(worst)}{' (a tie)' if ranking.worst_ties else ''}"
    )
    if is_tied(best, worst):
        title = (
            "A tie: the intervals of the fastest and the slowest of "
            f"{ranking.ranked_count:,} overlap"
        )
    if is_unchecked(ranking.recommended):
        title += ". No result was checked"
    if has_unchecked_races(ranking.recommended):
        title += ". Races were not checked"
    lines = [
        f"The best takes {format_time(best)} per call.{_format_ties(ranking.best_ties, context)}",
        f"The worst takes {format_time(worst)}, {format_ratio(worst.ET / best.ET)} as long."
        + _format_ties(ranking.worst_ties, context),
    ]
    if count := ranking.oversubscribed_count:
        lines.append(f"This excludes {format_count(count, 'point')} with more threads than CPUs.")
    if ranking.vs_baseline:
        lines.append(f"The best runs at {format_ratio(ranking.vs_baseline)} the speed of baseline.")
    remedy = f"Use {label(ranking.recommended)}"
    remedy += "." if ranking.recommended is best else ", which ties with the best on fewer threads."
    remedy = _annotate_remedy(remedy, ranking.recommended)
    remedy = join_sentences([remedy, BREAK_TIE if ranking.best_ties else ""])
    return Finding("ranking", title, join_lines(lines), remedy, data)


@render_finding.register
def _render_setting_ranking(ranking: SettingRanking, _: Context) -> Finding:
    best, worst, columns = ranking.best, ranking.worst, ranking.columns
    ties = format_list((describe_row(row, columns) for row in ranking.ties), 3, "; ")
    lines = [
        f"At {format_threads(best.omp_threads)} the fastest of {ranking.setting_count:,} settings "
        f"takes {format_time(best)}.",
        f"It is a tie with {ties}." if ranking.ties else "",
        f"The slowest, {describe_row(worst, columns)}, takes {format_ratio(worst.ET / best.ET)} "
        "as long.",
    ]
    if len(columns) > 1:
        costs = ", ".join(f"{name} {format_ratio(r)}" for name, r in ranking.sensitivities.items())
        lines.append(f"The worst value of one axis, with the others at their best, costs: {costs}.")
    title = f"{best.impl}: the best setting is {describe_row(best, columns)}"
    remedy = "Use that setting."
    if is_tied(best, worst):
        title, remedy = f"{best.impl}: no setting is clearly better than another", BREAK_TIE
    elif ranking.boundary_columns:
        axes = " and ".join(ranking.boundary_columns)
        remedy += f" It is at the end of the range of {axes}: sweep further."
    data = {
        "impl": best.impl,
        "best": {name: best.get_value(name) for name in columns},
        "ties": len(ranking.ties),
    }
    return Finding("setting", title, join_lines(lines), _annotate_remedy(remedy, best), data)


def _format_ties(rows: list[TimedRow], context: Context) -> str:
    if len(rows) > MAX_LISTED_TIES:
        others = f"{len(rows):,} other points"
    else:
        others = format_list(map(context.format_label, rows), 3, "; ")
    return f" It is a tie with {others}: their intervals overlap." if rows else ""


def _annotate_remedy(remedy: str, recommended: TimedRow) -> str:
    """Withdraw or qualify the recommendation of a point that was not fully checked."""
    if has_unchecked_races(recommended):
        remedy = f"{remedy} {UNCHECKED_RACES}"
    if not is_unchecked(recommended):
        return remedy
    return DECLARE_RESULT if recommended.subject.declares_buffers else f"{remedy} {VERIFY_OUTPUT}"
