"""The pages that read the index: the browser, the signals with their sliders, and the domains."""

import random
from typing import Any
from urllib.parse import urlencode

from flask import abort, current_app, g, redirect, render_template, request, url_for

from elmod_assets.curate.corpus import DROPPING
from elmod_assets.lineage.explorer import browser, figures, thresholds
from elmod_assets.lineage.explorer.columns import over_the_views
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.explorer.query import LAST_PAGE, PAGE, Query, tidied
from elmod_assets.lineage.views import target_sources
from elmod_assets.quality.scores import TOPIC_LABELS
from elmod_assets.store.funnel import with_prefix
from elmod_assets.store.stage import Stage


def browse(arguments: dict[str, Any]) -> str:
    """Returns the browser's address for a query."""
    given = {
        name: f"{v:.15g}" if isinstance(v, float) else v for name, v in arguments.items() if v is not None
    }
    return url_for("corpus") + (f"?{urlencode(given)}" if given else "")


def within(arguments: dict[str, Any], column: str, low: float, high: float | None) -> dict[str, Any]:
    """Returns the query narrowed to a bar, which may reach beyond a range that it has already."""
    lower, upper = f"from.{column}", f"below.{column}"
    uppers = [float(bound) for bound in (arguments.get(upper), high) if bound is not None]
    return arguments | {lower: max(float(arguments.get(lower, low)), low), upper: min(uppers, default=None)}


def _pages(name: str | None, otherwise: list[str]) -> Pages:
    if name and name not in g.catalog.sources:
        abort(404, f"The home has no crawl {name}.")
    index, seconds = current_app.extensions["index"], current_app.config["INDEX_SECONDS"]
    g.pages = index.pages(g.catalog, [name] if name else otherwise, seconds)
    if not g.pages.parts:
        abort(404, f"{name} is not built yet." if name else "No crawl is built yet.")
    return g.pages


def _sharing_settings(name: str | None) -> Pages:
    """A threshold applies to all crawls at once, and a text that one loses may come back in another."""
    return _pages(None if name in g.catalog.crawls else name, g.catalog.crawls)


def _counted(prefix: str, pages: Pages, stages: tuple[Stage, ...]) -> list[str]:
    """The reasons or the topics that occur at all."""
    manifests = filter(None, (g.catalog.find(stage, source) for stage in stages for source in pages.sources))
    return sorted({key.rpartition(":")[2] for m in manifests for key in with_prefix(m.counts, prefix)})


def corpus() -> Any:
    arguments, catalog = tidied(request.args), g.catalog
    if arguments != request.args.to_dict():
        return redirect(browse(arguments))
    name, main = arguments.get("crawl"), target_sources(catalog)
    pages = _sharing_settings(name) if "setting" in arguments else _pages(name, main)
    query = Query.of(arguments, catalog, pages)
    browser.narrow(pages, query)
    summary = browser.summary(pages)
    return render_template(
        "corpus.html",
        query=query,
        summary=summary,
        reasons=_counted("dropped", pages, DROPPING),
        topics=_counted("topic", pages, (TOPIC_LABELS,)),
        rows=browser.documents(catalog, pages, query),
        first=PAGE * (query.page - 1) + 1,
        has_more=PAGE * query.page < summary["documents"],
        is_last=query.page == LAST_PAGE,
        seed=random.randint(1, 10**6),
        sql=over_the_views(query.sql, pages.measures, name if name not in main else None),
    )


def signals(name: str | None = None) -> str:
    pages = _pages(name, g.catalog.crawls)
    charts = thresholds.histograms(pages, thresholds.movable(g.catalog, pages))
    for chart in charts:
        threshold = chart["threshold"]
        given = request.args.get(threshold.setting)
        chart["shown"] = thresholds.number(given, threshold.setting) if given else threshold.value
        if chart["shown"] != threshold.value:
            chart["effect"] = thresholds.effect(_sharing_settings(name), threshold, chart["shown"], name)
    return render_template("signals.html", name=name, charts=charts)


def effect() -> str:
    """The part of a signal's card that follows its slider."""
    name, setting = request.args.get("crawl"), request.args.get("setting", "An empty setting")
    pages = _sharing_settings(name)
    threshold = thresholds.named(g.catalog, pages, setting)
    new = thresholds.number(request.args.get("to", "empty"), setting)
    found = thresholds.effect(pages, threshold, new, name) if new != threshold.value else None
    return render_template("effect.html", name=name, threshold=threshold, shown=new, effect=found)


def domains(name: str) -> str:
    at_least = request.args.get("at_least", 2, int)
    rows = figures.domains(_pages(name, []), at_least)
    return render_template("domains.html", name=name, rows=rows, at_least=at_least)
