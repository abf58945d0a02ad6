"""The explorer's pages. Templates escape everything, and the browser is told to load nothing else."""

import math
import re
from typing import Any

from flask import Flask, Response, abort, g, redirect, render_template, request, url_for
from werkzeug.exceptions import HTTPException

from elmod_assets.crawl.identity import DOC_ID
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.display import cell
from elmod_assets.errors import ElmodError
from elmod_assets.lineage import history, search, trace
from elmod_assets.lineage.address import dagster_url
from elmod_assets.lineage.explorer import figures
from elmod_assets.lineage.page import blocks_of
from elmod_assets.lineage.reading import readable
from elmod_assets.store.funnel import steps
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import placeholder_of
from elmod_assets.tokens.sources import DERIVED

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; form-action 'self'; frame-ancestors 'none'"
)
_SEARCH_SECONDS = 0.4  # then a search shows what it has, and offers to go on
_ADDRESS = re.compile(r"(\w+://)?[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?")


def _start() -> int:
    return max(0, request.args.get("start", 0, int))


def _funnel(name: str) -> list[Any]:
    if name not in g.catalog.sources:
        abort(404, f"The home has no crawl {name}.")
    return funnel_of(g.catalog, name) or abort(404, f"{name} is not built yet.")


def overview() -> str:
    funnels = {name: funnel_of(g.catalog, name) for name in g.catalog.sources}
    stages = [step.stage for step in max(funnels.values(), key=len, default=[])]
    return render_template("overview.html", funnels=funnels, stages=stages)


def crawl(name: str) -> str:
    derived = steps(manifest for stage in DERIVED if (manifest := g.catalog.find(stage, name)))
    return render_template("crawl.html", name=name, funnel=_funnel(name), derived=derived)


def documents(name: str, stage: str) -> str:
    _funnel(name)
    reason = request.args.get("reason")
    found = figures.documents_with(g.catalog, name, stage, reason, _start())
    rows = trace.with_origins(g.catalog, found.rows)
    return render_template(
        "documents.html", name=name, stage=stage, reason=reason, rows=rows, resume=found.resume
    )


def signals(name: str) -> str:
    _funnel(name)
    moved = {key: value for key in request.args if (value := request.args.get(key, type=float)) is not None}
    charts, reach = figures.histograms(g.catalog, name, {k: v for k, v in moved.items() if math.isfinite(v)})
    return render_template("signals.html", name=name, charts=charts, reach=reach)


def domains(name: str) -> str:
    _funnel(name)
    at_least = request.args.get("at_least", 2, int)
    rows, reach = figures.domains(g.catalog, name, at_least)
    return render_template("domains.html", name=name, rows=rows, reach=reach, at_least=at_least)


def find() -> Any:
    query = request.args.get("q", "").strip()
    is_address = bool(_ADDRESS.fullmatch(query)) and not request.args.get("text")
    is_page = is_address and ("://" in query or "/" in query.rstrip("/"))
    exact = history.find(g.catalog, query) if is_page or history.DOC_ID.fullmatch(query.lower()) else []
    if len(exact) == 1 or not query:
        return redirect(url_for("document", doc_id=exact[0]["doc_id"]) if exact else url_for("overview"))
    look = search.by_site if is_address else search.by_text
    found = search.Found(exact) if exact else look(g.catalog, query, _start(), figures.PAGE, _SEARCH_SECONDS)
    rows = trace.with_origins(g.catalog, found.rows)
    return render_template("search.html", query=query, rows=rows, resume=found.resume, is_address=is_address)


def _history(doc_id: str) -> dict[str, Any]:
    found = history.explain(g.catalog, doc_id) if DOC_ID.fullmatch(doc_id) else []
    return found[0] if found else abort(404, f"No built crawl has the document {doc_id}.")


def blocks(doc_id: str) -> str:
    return render_template("page.html", row=(row := _history(doc_id)), blocks=blocks_of(g.catalog, row))


def document(doc_id: str) -> str:
    row = _history(doc_id)
    lookup = history.Lookup(g.catalog, [member for member in row["cluster"] if member != row["doc_id"]])
    copies = lookup.documents()
    beside = next(
        (copy for copy in copies if copy["doc_id"] == request.args.get("beside")),
        copies[0] if copies else None,
    )
    pieces = history.Lookup(g.catalog, [beside["doc_id"]]).texts().get(beside["doc_id"], []) if beside else []
    return render_template("document.html", row=row, copies=copies, beside=beside, beside_pieces=pieces)


def training() -> Any:
    if (number := request.args.get("step", type=int)) is not None:
        return redirect(url_for("step", number=max(0, number)))
    rows = trace.losses(g.catalog)
    return render_template(
        "training.html", points=figures.loss_curve(rows), spikes=figures.spikes(rows), rows=rows
    )


def step(number: int) -> str:
    own = next((row for row in trace.losses(g.catalog) if row["step"] == number), None)
    return render_template("step.html", number=number, own=own, rows=trace.trace_step(g.catalog, number))


def _problem(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException) and error.code == 400:  # another Host, for which no link can be built
        return "The explorer answers only at 127.0.0.1 and localhost.", 400
    message, status = (
        (error.description, error.code) if isinstance(error, HTTPException) else (str(error), None)
    )
    return render_template("problem.html", message=message), status or 404


def _guarded(response: Response) -> Response:
    response.headers.update(
        {
            "Content-Security-Policy": _POLICY,
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
    )
    return response


def create_app(home: Home) -> Flask:
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]  # so that no other site can pose as this one
    app.jinja_env.filters["cell"] = cell
    app.jinja_env.globals.update(placeholder_of=placeholder_of, dagster_url=lambda: dagster_url(home))
    app.before_request(
        lambda: (
            setattr(g, "catalog", readable(Catalog(home, home.recipe())))
            if request.endpoint != "static"
            else None
        )
    )
    app.after_request(_guarded)
    for kind in (ElmodError, HTTPException):
        app.register_error_handler(kind, _problem)
    routes: dict[str, Any] = {
        "/": overview,
        "/crawl/<name>": crawl,
        "/crawl/<name>/stage/<stage>": documents,
        "/crawl/<name>/signals": signals,
        "/crawl/<name>/domains": domains,
        "/search": find,
        "/document/<doc_id>": document,
        "/document/<doc_id>/blocks": blocks,
        "/training": training,
        "/step/<int:number>": step,
    }
    for rule, page in routes.items():
        app.add_url_rule(rule, view_func=page)
    return app
