"""hf:// inputs, against a server that answers as the hub does, and what else is asked of the network."""

import io
import json
import os
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import polars as pl
import pytest
import yaml
from huggingface_hub import HfFileSystem, constants
from support import ROOT, curated, elmod, free_port, prose, reasons, serving, write_jsonl, write_warc

from elmod_assets.crawl.inputs import list_inputs
from elmod_assets.errors import ElmodError
from elmod_assets.sample.pack import warc_record
from elmod_assets.text.nltk_data import no_nltk_downloads

TOKEN = "hf_right"
SET = "hf://datasets/acme/web"
RATE_LIMIT = {"RateLimit": '"api";r=0;t=7', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}


def parquet(url):
    pl.DataFrame({"url": [url], "text": [prose(url)]}).write_parquet(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "README.md": b"# Web",
    "data/0.jsonl": json.dumps({"url": "jsonl", "text": prose(0)}).encode(),
    "data/1.parquet": parquet("parquet"),
    "data/2.warc.gz": warc_record("warc", f"<p>{prose(2)}".encode()),
}


class Hub(BaseHTTPRequestHandler):
    """Has the data set acme/web. Its statuses and headers are those that huggingface_hub looks for."""

    access = "public"
    limited = {}  # for "api" and "resolve", how many more requests are refused

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code, message="Refused."):
        self.reply(status, headers={"X-Error-Code": code, "X-Error-Message": message})

    def do_GET(self):
        path, token = unquote(urlsplit(self.path).path), self.headers.get("Authorization")
        kind, is_let_in = "api" if path.startswith("/api/") else "resolve", token == f"Bearer {TOKEN}"
        _, is_known, rest = path.partition("/datasets/acme/web")
        verb, revision, name = [*rest.split("/", 3)[1:], "", "", ""][:3]
        if self.limited.get(kind):
            self.limited[kind] -= 1
            self.reply(429, headers=RATE_LIMIT)
        elif token == "Bearer hf_expired":
            self.refuse(401, "", "Invalid credentials in Authorization header")
        elif not is_known or (self.access == "private" and not is_let_in):
            self.refuse(404 if token else 401, "RepoNotFound")
        elif revision not in ("", "main"):
            self.refuse(404, "RevisionNotFound")
        elif verb == "tree":
            self.list_folder(name)
        elif kind == "api":
            self.reply(200, b'{"id": "acme/web"}')
        elif self.access == "gated" and not is_let_in:  # anyone may list a gated set
            self.refuse(403 if token else 401, "GatedRepo")
        else:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.reply(206, FILES[name][first : last + 1])

    def list_folder(self, folder):
        entries = [{"type": "file", "path": name, "size": len(data)} for name, data in FILES.items()]
        entries.append({"type": "directory", "path": "data", "size": 0})
        is_deep = not folder and "recursive=true" in self.path.lower()
        inside = [e | {"oid": "0"} for e in entries if is_deep or e["path"].rpartition("/")[0] == folder]
        if inside:
            self.reply(200, json.dumps(inside).encode())
        else:
            self.refuse(404, "EntryNotFound")


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr("time.sleep", asked.append)
    return asked


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The library has read HF_ENDPOINT and HF_HUB_OFFLINE long ago, so its constants are set."""
    handler = type("OwnHub", (Hub,), {"limited": {}})
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with serving(handler) as url:
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no token"))
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        HfFileSystem.clear_instance_cache()
        yield handler
    HfFileSystem.clear_instance_cache()


def extracted(folder, given):
    return sorted(reasons(curated(folder, given, until="extracted_shards")))


@pytest.mark.parametrize("access", ["public", "gated", "private"])
def test_a_data_set_is_read_with_the_token_that_it_needs(hub, tmp_path, monkeypatch, access):
    hub.access = access
    if access != "public":
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert extracted(tmp_path, SET) == ["jsonl", "parquet", "warc"]
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("token", [None, "hf_of_someone_else"])
@pytest.mark.parametrize("name", ["0.jsonl", "1.parquet", "2.warc.gz"])
def test_a_gated_file_is_not_taken_for_a_damaged_one(hub, tmp_path, monkeypatch, name, token):
    hub.access = "gated"
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(ElmodError, match=r"gated; accept its terms at \S+/datasets/acme/web, .* HF_TOKEN"):
        extracted(tmp_path, f"{SET}/data/{name}")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("hf://datasets/acme/wbe", "no repository .* HF_TOKEN if it is private"),
        ("hf://acme/web/data", "write it as hf://datasets/OWNER/NAME/PATH"),
        ("hf://datasets/web", "write it as hf://datasets/OWNER/NAME/PATH"),
        ("hf://web", "write it as hf://datasets/OWNER/NAME/PATH"),
        (f"{SET}@v2/data", "names a revision"),
        (f"{SET}/daten", "daten does not exist"),
        (f"{SET}/data/*.arrow", "does not exist"),
    ],
)
def test_a_wrong_path_is_told_from_the_other_causes(hub, given, message):
    with pytest.raises(ElmodError, match=message):
        list_inputs([given])


def test_a_glob_may_have_brackets(hub):
    assert len(list_inputs([f"{SET}/data/[01].?????"]).files) == 1


def test_an_expired_token_and_a_hub_out_of_reach_are_named(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(ElmodError, match=r"Invalid credentials .* check HF_TOKEN"):
        list_inputs([SET])
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{free_port()}")
    HfFileSystem.clear_instance_cache()
    with pytest.raises(ElmodError, match=r"could not be fetched from http://127.0.0.1.* refused"):
        list_inputs([SET])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ElmodError, match="HF_HUB_OFFLINE is set"):
        list_inputs([SET])


@pytest.mark.parametrize("kind", ["api", "resolve"])
def test_the_rate_limit_is_waited_out_and_named_if_it_stays(hub, tmp_path, waits, kind):
    hub.limited[kind] = 10_000
    with pytest.raises(ElmodError, match=r"rate limit .* HF_TOKEN"):
        extracted(tmp_path, SET)
    hub.limited[kind] = 2
    waits.clear()
    assert extracted(tmp_path, SET) == ["jsonl", "parquet", "warc"]
    assert len(waits) == 2
    assert all(7 <= seconds <= 8 for seconds in waits)


# Every Python process of the run notes where it wants to connect, and is stopped if that is not loopback.
GUARD = """
import os, sys

def guard(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "127.0.0.1"):
        address = arguments[:2]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        address = arguments[1]
    else:
        return
    with open(os.environ["CONNECTIONS"], "a") as log:
        print(f"{address[0]}:{address[1]}", file=log)
    if address[0] != "127.0.0.1":
        raise OSError("not on loopback")

sys.addaudithook(guard)
"""


def guarded_environment(folder):
    """Has empty caches, no proxy, and nothing that tells a library to stay offline."""
    (folder / "sitecustomize.py").write_text(GUARD)
    (folder / "connections").touch()
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    empty = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "HF_HOME", "NLTK_DATA"), str(folder / "empty"))
    return empty | {"PATH": os.environ["PATH"], "PYTHONPATH": paths, "CONNECTIONS": f"{folder}/connections"}


def test_curating_own_files_asks_only_for_the_lists_that_the_recipe_names(tmp_path):
    asked = []

    class Lists(Hub):
        def do_GET(self):
            asked.append(self.path)
            self.reply(200, b"casino.example\n")

    private = " Schreiben Sie an info@example.de oder an NL91 ABNA 0417 1643 00, Telefon 030 1234567."
    warc = write_warc(tmp_path / "in" / "a.warc.gz", {"http://a.example/": prose(1) + private})
    write_jsonl(tmp_path / "in" / "b.jsonl", {"http://b.example/": prose(2)})
    with serving(Lists) as url:
        # Its English data, its LLM, its tokenizer to compare with and its conversations are on the hub.
        recipe = yaml.safe_load((ROOT / "elmod_assets/recipe/builtin/laptop.yaml").read_text())
        del recipe["evaluation"]  # decontamination does need the items of its tasks
        recipe["lists"] = {
            "blocklist": {"source": None, "own_lists": [f"{url}/b"]},
            "profanity": [f"{url}/p"],
        }
        (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
        options = ("--recipe", tmp_path / "recipe.yaml", "--until", "exclusions")
        elmod(tmp_path / "home", "run", warc.parent, *options, env=guarded_environment(tmp_path))
    assert set((tmp_path / "connections").read_text().split()) == {url.removeprefix("http://")}
    assert sorted(asked) == ["/b", "/p"]


def test_lm_evals_ifeval_counts_sentences_and_words_without_downloading_nltks_data(monkeypatch):
    import nltk

    monkeypatch.setattr(nltk, "download", lambda *_: pytest.fail("it downloads"))
    monkeypatch.setattr(nltk.data, "path", [])
    kinds = ["length_constraints:number_sentences", "change_case:capital_word_frequency"]
    limits = [
        {"num_sentences": 3, "relation": "at least"},
        {"capital_frequency": 2, "capital_relation": "at least"},
    ]
    item = {"key": 1, "prompt": "", "instruction_id_list": kinds, "kwargs": limits}
    with no_nltk_downloads():
        from lm_eval.tasks.ifeval import instructions_util, utils

        instructions_util.download_nltk_resources()  # as its first import does
        for answer, follows in (("One HERE. Two THERE! Three?", True), ("One HERE. Two.", False)):
            assert utils.process_results(item, [answer])["inst_level_strict_acc"] == [follows, follows]
