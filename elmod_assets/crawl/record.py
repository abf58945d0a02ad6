"""What a reader yields for each page or row of a file."""

from dataclasses import dataclass


@dataclass(slots=True)
class Record:
    offset: int  # of a WARC record, in bytes; of a row or line, its number
    doc_id: str = ""
    url: str | None = None
    date: str | None = None
    source_id: str | None = None  # the id that a row has in its data set
    metadata: str | None = None  # a row's other columns, as a JSON object
    truncated: bool = False
    html: bytes | None = None
    charset: str | None = None  # as the server declared it
    text: str | None = None
    opt_out: str | None = None
    # Why it is dropped:
    stage: str = "extract"
    reason: str | None = None
    value: float | None = None
    threshold: float | None = None
    detail: str | None = None

    def drop(
        self,
        reason: str,
        value: float | None = None,
        threshold: float | None = None,
        detail: str | None = None,
    ) -> Record:
        self.reason, self.value, self.threshold, self.detail = reason, value, threshold, detail
        self.html = self.text = self.metadata = None
        return self
