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
        name: f"{value:.15g}" if isinstance(value, float) else value
        for name, value in arguments.items()
        if value is not None
    }
    return url_for("corpus") + (f"?{urlencode(given)}" if given else "")


def within(arguments: dict[str, Any], column: str, low: float, high: float | None) -> dict[str, Any]:
    """Returns the query narrowed to a bar, which may reach beyond a range that it has already."""
    lower = f"from.{column}"
    upper = f"below.{column}"
    uppers = [float(bound) for bound in (arguments.get(upper), high) if bound is not None]
    return arguments | {lower: max(float(arguments.get(lower, low)), low), upper: min(uppers, default=None)}


def _pages(name: str | None, otherwise: list[str]) -> Pages:
    """Returns the index of the named source, or without a name that of the sources `otherwise`."""
    if name and name not in g.catalog.sources:
        abort(404, f"The home has no crawl {name}.")
    index = current_app.extensions["index"]
    g.pages = index.pages(g.catalog, [name] if name else otherwise, current_app.config["INDEX_SECONDS"])
    if not g.pages.parts:
        abort(404, f"{name} is not built yet." if name else "No crawl is built yet.")
    return g.pages


def _pages_sharing_settings(name: str | None) -> Pages:
    """Returns the index of the named corpus, or else of all crawls.

    A threshold applies to all crawls at once, and a text that one loses may come back in another.
    """
    return _pages(None if name in g.catalog.crawls else name, g.catalog.crawls)


def _counted(prefix: str, pages: Pages, stages: tuple[Stage, ...]) -> list[str]:
    """Returns the names that the stages have counted under a prefix, such as the reasons that occur."""
    manifests = filter(None, (g.catalog.find(stage, source) for stage in stages for source in pages.sources))
    keys = (key for manifest in manifests for key in with_prefix(manifest.counts, prefix))
    return sorted({key.rpartition(":")[2] for key in keys})


def corpus() -> Any:
    catalog = g.catalog
    arguments = tidied(request.args)
    if arguments != request.args.to_dict():
        return redirect(browse(arguments))
    name = arguments.get("crawl")
    main = target_sources(catalog)
    pages = _pages_sharing_settings(name) if "setting" in arguments else _pages(name, main)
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
        chart["shown"] = threshold.parse(given) if given else threshold.value
        if chart["shown"] != threshold.value:
            chart["effect"] = thresholds.effect(
                _pages_sharing_settings(name), threshold, chart["shown"], name
            )
    return render_template("signals.html", name=name, charts=charts)


def effect() -> str:
    """Renders the part of a signal's card that changes with its slider."""
    name = request.args.get("crawl")
    pages = _pages_sharing_settings(name)
    threshold = thresholds.named(g.catalog, pages, request.args.get("setting"))
    new = threshold.parse(request.args.get("to", ""))
    found = thresholds.effect(pages, threshold, new, name) if new != threshold.value else None
    return render_template("effect.html", name=name, threshold=threshold, shown=new, effect=found)


def domains(name: str) -> str:
    at_least = request.args.get("at_least", 2, int)
    rows = figures.domains(_pages(name, []), at_least)
    return render_template("domains.html", name=name, rows=rows, at_least=at_least)
