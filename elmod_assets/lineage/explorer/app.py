"""The explorer's pages. Templates escape everything, and the browser is told to load nothing else."""

import re
import secrets
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, current_app, g, redirect, render_template, request, url_for
from werkzeug.exceptions import HTTPException, SecurityError

from elmod_assets.crawl.identity import DOC_ID
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.display import cell
from elmod_assets.errors import BadRequest, ElmodError
from elmod_assets.lineage import history, search, trace
from elmod_assets.lineage.address import dagster_url, explorer_url
from elmod_assets.lineage.explorer import corpus_pages, figures, reviews
from elmod_assets.lineage.explorer.index import Index
from elmod_assets.lineage.explorer.reasons import meaning
from elmod_assets.lineage.page import blocks_of
from elmod_assets.lineage.reading import readable
from elmod_assets.lineage.withholding import WITHHELD
from elmod_assets.store.funnel import Step, steps
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import placeholder_of
from elmod_assets.tokens.sources import DERIVED

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_SEARCH_SECONDS = 0.4  # then a search shows what it has, and offers to go on
_INDEX_SECONDS = 2  # then the browser shows what is indexed so far, and says so
_ADDRESS = re.compile(r"(\w+://)?[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?")


def _start() -> int:
    """Returns where a paged list goes on."""
    return max(0, request.args.get("start", 0, int))


def _need_funnel(name: str) -> list[Step]:
    """Returns the source's funnel, or answers 404 if the home has not built the source."""
    if name not in g.catalog.sources:
        abort(404, f"The home has no crawl {name}.")
    return funnel_of(g.catalog, name) or abort(404, f"{name} is not built yet.")


def overview() -> str:
    funnels = {name: funnel_of(g.catalog, name) for name in g.catalog.sources}
    stages = [step.stage for step in max(funnels.values(), key=len, default=[])]
    return render_template("overview.html", funnels=funnels, stages=stages)


def crawl(name: str) -> str:
    derived = steps(manifest for stage in DERIVED if (manifest := g.catalog.find(stage, name)))
    return render_template("crawl.html", name=name, funnel=_need_funnel(name), derived=derived)


def documents(name: str, stage: str) -> str:
    _need_funnel(name)
    reason = request.args.get("reason")
    found = figures.documents_with(g.catalog, name, stage, reason, _start())
    rows = trace.with_origins(g.catalog, found.rows)
    return render_template(
        "documents.html", name=name, stage=stage, reason=reason, rows=rows, resume=found.resume
    )


def find() -> Any:
    """Answers the search box, which takes an id, a page's URL, a domain or a phrase."""
    query = request.args.get("q", "").strip()
    if not query:
        return redirect(url_for("overview"))
    is_address = bool(_ADDRESS.fullmatch(query)) and not request.args.get("text")
    is_page = is_address and ("://" in query or "/" in query.rstrip("/"))
    exact = history.find(g.catalog, query) if is_page or DOC_ID.fullmatch(query.lower()) else []
    if len(exact) == 1:
        return redirect(url_for("document", doc_id=exact[0]["doc_id"]))
    if exact:
        found = search.Found(exact)
    else:
        look = search.by_site if is_address else search.by_text
        found = look(g.catalog, query, _start(), figures.PAGE, _SEARCH_SECONDS)
    rows = trace.with_origins(g.catalog, found.rows)
    return render_template(
        "search.html", searched=query, rows=rows, resume=found.resume, is_address=is_address
    )


def _history(doc_id: str) -> dict[str, Any]:
    found = history.explain(g.catalog, doc_id) if DOC_ID.fullmatch(doc_id) else []
    return found[0] if found else abort(404, f"No built crawl has the document {doc_id}.")


def blocks(doc_id: str) -> str:
    row = _history(doc_id)
    return render_template("page.html", row=row, blocks=blocks_of(g.catalog, row))


def document(doc_id: str) -> str:
    """Shows a document's history, with the text of one of its duplicates beside its own."""
    row = _history(doc_id)
    others = [member for member in row["cluster"] if member != row["doc_id"]]
    copies = history.Lookup(g.catalog, others).documents()
    beside = None
    pieces = []
    if copies:
        beside = next((copy for copy in copies if copy["doc_id"] == request.args.get("beside")), copies[0])
        pieces = history.Lookup(g.catalog, [beside["doc_id"]]).texts().get(beside["doc_id"], [])
    marked = reviews.read(g.catalog.home).get(row["doc_id"])
    return render_template(
        "document.html", row=row, copies=copies, beside=beside, beside_pieces=pieces, review=marked
    )


def training() -> Any:
    if (number := request.args.get("step", type=int)) is not None:
        return redirect(url_for("step", number=max(0, number)))
    rows = trace.losses(g.catalog)
    return render_template(
        "training.html", points=figures.loss_curve(rows), spikes=figures.spikes(rows), rows=rows
    )


def step(number: int) -> str:
    metrics = next((row for row in trace.losses(g.catalog) if row["step"] == number), None)
    return render_template(
        "step.html", number=number, metrics=metrics, rows=trace.trace_step(g.catalog, number)
    )


def review(doc_id: str) -> Any:
    """Records the score that a reader gives a document, or takes it back if the form's score is empty."""
    # Another site cannot read the token, so it cannot make a reader's browser send this form.
    token = request.form.get("token", "")
    if not secrets.compare_digest(token.encode(), current_app.config["TOKEN"].encode()):
        abort(403, "The explorer has been restarted since this form was loaded; reload its page.")
    given = request.form.get("score", "")
    home = g.catalog.home
    if not given:
        reviews.record(home, doc_id, None)
    elif given not in map(str, reviews.SCORES):
        raise BadRequest(f"A score is a whole number from 0 to 5, but this is {given}.")
    elif (row := _history(doc_id))["kept"]:
        reviews.record(home, row["doc_id"], reviews.Review(score=int(given), url=row["url"]))
    else:
        raise BadRequest("Only a document of the corpus can be given a label.")
    if "listed" in request.form:
        return redirect(url_for("reviewed"), 303)
    return redirect(url_for("document", doc_id=doc_id, _anchor="review"), 303)


def reviewed() -> str:
    return render_template("reviews.html", rows=reviews.listed(g.catalog))


def labels() -> Response:
    headers = {"Content-Disposition": "attachment; filename=labels.jsonl"}
    return Response("".join(reviews.labels(g.catalog)), mimetype="application/jsonl", headers=headers)


def _error_page(error: Exception) -> tuple[str, int]:
    if isinstance(error, SecurityError):  # another Host, for which no link can be built
        return "The explorer answers only at 127.0.0.1, localhost and its --explorer-url.", 400
    if isinstance(error, HTTPException):
        return render_template("problem.html", message=error.description), error.code or 404
    status = 400 if isinstance(error, BadRequest) else 404
    return render_template("problem.html", message=str(error)), status


def _with_security_headers(response: Response) -> Response:
    response.headers.update(
        {
            "Cache-Control": "no-store",  # a text may be taken down at any time
            "Content-Security-Policy": _POLICY,
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
    )
    return response


def create_app(home: Home, index_seconds: float | None = _INDEX_SECONDS) -> Flask:
    def read_the_home() -> None:
        if request.endpoint != "static":
            g.catalog = readable(Catalog(home, home.recipe()))

    app = Flask(__name__)
    app.config.update(
        # So that no other site can pose as this one.
        TRUSTED_HOSTS=["127.0.0.1", "localhost", urlsplit(explorer_url(home)).hostname],
        TOKEN=secrets.token_hex(16),
        INDEX_SECONDS=index_seconds,
    )
    app.extensions["index"] = Index()
    app.jinja_env.filters["cell"] = cell
    app.jinja_env.globals.update(
        browse=corpus_pages.browse,
        dagster_url=lambda: dagster_url(home),
        meaning=lambda source, stage, reason: meaning(g.catalog, source, stage, reason),
        placeholder_of=placeholder_of,
        withheld=WITHHELD,
        within=corpus_pages.within,
    )
    app.before_request(read_the_home)
    app.after_request(_with_security_headers)
    for kind in (ElmodError, HTTPException):
        app.register_error_handler(kind, _error_page)
    routes: dict[str, Any] = {
        "/": overview,
        "/corpus": corpus_pages.corpus,
        "/signals": corpus_pages.signals,
        "/effect": corpus_pages.effect,
        "/crawl/<name>": crawl,
        "/crawl/<name>/stage/<stage>": documents,
        "/crawl/<name>/signals": corpus_pages.signals,
        "/crawl/<name>/domains": corpus_pages.domains,
        "/search": find,
        "/document/<doc_id>": document,
        "/document/<doc_id>/blocks": blocks,
        "/reviews": reviewed,
        "/reviews/labels.jsonl": labels,
        "/training": training,
        "/step/<int:number>": step,
    }
    for rule, page in routes.items():
        app.add_url_rule(rule, view_func=page)
    app.add_url_rule("/document/<doc_id>/review", view_func=review, methods=["POST"])
    return app
