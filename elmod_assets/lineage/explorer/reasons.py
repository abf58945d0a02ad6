"""What each reason for dropping a document means, and which setting moves it."""

from typing import NamedTuple

from elmod_assets.lineage.explorer.thresholds import thresholds_of
from elmod_assets.store.stage import Catalog


class Meaning(NamedTuple):
    sentence: str
    setting: str | None = None


# A rule that has a threshold gets its setting in `meaning`.
_OF_PAGES = {
    "revisit": Meaning("The record only points to an earlier copy of the page."),
    "http_status": Meaning("The server answered with an error or a redirect, and not with the page."),
    "not_html": Meaning("The response is no web page, but an image, a PDF or the like."),
    "unreadable_body": Meaning("The response's body could not be unpacked."),
    "too_large": Meaning("The page has too many bytes to be parsed.", "extract.max_page_bytes"),
    "too_deep": Meaning("Its elements are nested too deeply to be parsed in time.", "extract.max_nesting"),
    "too_many_attributes": Meaning("One element has too many attributes.", "extract.max_attributes"),
    "crashed_parser": Meaning("The parser crashed on this page."),
    "no_text": Meaning("The page has no main text."),
    "few_marker_words": Meaning(
        "Its HTML has too few of the language's commonest words to be worth parsing.", "extract.min_markers"
    ),
    "other_language": Meaning("Its main text is in another language.", "language"),
    "repeated_lines": Meaning("Too much of it is in lines that it repeats."),
    "too_much_cut": Meaning("The line rules cut too many of its words."),
    "cluttered": Meaning("Too many of its words are in lines that look like menus or buttons."),
    "too_few_words": Meaning("It has too few words, once lines are cut."),
    "words_too_short": Meaning("Its words are too short on average to be prose."),
    "words_too_long": Meaning("Its words are too long on average to be prose."),
    "few_letter_words": Meaning("Too few of its words have a letter in them."),
    "low_stop_word_share": Meaning("Too small a share of its words are the small ones that sentences need."),
    "few_stop_words": Meaning("It has too few of the small words that sentences need."),
    "bullet_lines": Meaning("Too many of its lines begin with a bullet."),
    "ellipsis_lines": Meaning("Too many of its lines trail off in three dots."),
    "garbled": Meaning("Too many of its characters were decoded wrongly."),
    "dialect": Meaning("Too many of its words belong to a dialect."),
    "junk": Meaning("The junk model takes it for spam, a bare list or the like."),
    "profanity": Meaning("Too many of its words are on the profanity list."),
    "not_rejected": Meaning("It passes the rules, and only rejects are wanted.", "filters.keep_only_rejects"),
    "blocklist": Meaning("Its address is on the blocklist.", "lists.blocklist"),
    "opt_out": Meaning(
        "Its site or the page itself forbids the use for training.", "filters.url.honour_opt_outs"
    ),
    "exact_duplicate": Meaning("An earlier document has the same words.", "dedup.scope"),
    "near_duplicate": Meaning("An earlier document has nearly the same words.", "dedup.min_similarity"),
    "repeated_passage": Meaning(
        "Too little is left once the passages of earlier documents are cut.", "dedup.min_passage_bytes"
    ),
    "benchmark_item": Meaning("It holds an item of a benchmark.", "decontamination.min_overlap"),
    "excluded": Meaning("Its address is one that the recipe excludes.", "lists.exclude"),
    "blocked_later": Meaning("A refresh of the blocklist has added its address.", "lists.blocklist"),
    "takedown": Meaning("It was taken down with `elmod forget`, for good."),
    "takedown_copy": Meaning("Most of its wording is that of a text which was taken down."),
    "takedown_passage": Meaning("Too little is left once the passages of a taken-down text are cut."),
}
_OF_MODELS = {
    "cut_off": Meaning("The reply ran into its limit of tokens.", "rephrase.max_output_tokens"),
    "request_rejected": Meaning("The model refused the request, most often as too long for its context."),
    "no_reply": Meaning("The model did not answer. The next run asks again."),
    "unknown_character": Meaning("The text has a character that the model cannot write."),
    "over_budget": Meaning("The run's budget of tokens was spent.", "rephrase.token_budget"),
    "empty": Meaning("The reply is empty."),
    "refusal": Meaning("The model declined the task."),
    "other_language": Meaning("Too much of the reply is in another language."),
    "loop": Meaning("The reply repeats itself.", "rephrase.max_loop_share"),
    "too_short": Meaning("The reply has too few words.", "rephrase.min_words"),
    "much_shorter": Meaning("The reply is far shorter than its source.", "rephrase.min_length_ratio"),
    "much_longer": Meaning("The reply is far longer than its source."),
    "mere_copy": Meaning("The reply copies too much of its source.", "rephrase.max_copied_share"),
    "task_talk": Meaning("The reply talks about its task.", "rephrase.check_content"),
    "other_subject": Meaning("The reply has too few of its source's words.", "rephrase.min_source_share"),
    "garbled": Meaning("Too many of the reply's words do not exist.", "rephrase.max_odd_share"),
    "wrong_articles": Meaning("Too many articles do not fit their noun.", "rephrase.max_wrong_article_share"),
    "new_numbers": Meaning("The reply has numbers that its source lacks.", "rephrase.max_new_numbers"),
    "new_names": Meaning("The reply has names that its source lacks.", "rephrase.max_new_names"),
    "paragraph_missing": Meaning("The translation lacks a paragraph of its source."),
    "untranslated": Meaning("The reply is still in the source's language."),
    "nothing_to_translate": Meaning("The document is all code or formulas."),
}


def meaning(catalog: Catalog, source: str, stage: str | None, reason: str) -> Meaning:
    """Returns what a reason means at this stage, and the setting that moves it for this source."""
    unknown = Meaning(f"The rule {reason} has dropped it.")
    if stage == "translate":  # any of them drops a document by the share of its chunks that fail
        return Meaning(_OF_MODELS.get(reason, unknown).sentence, "translation.max_untranslated_share")
    if stage == "rephrase":
        return _OF_MODELS.get(reason, unknown)
    thresholds = [threshold for threshold in thresholds_of(catalog, source) if threshold.rule.name == reason]
    if not thresholds:
        return _OF_PAGES.get(reason, unknown)
    settings = ", ".join(threshold.setting for threshold in thresholds)
    if reason in _OF_PAGES:
        return Meaning(_OF_PAGES[reason].sentence, settings)
    limits = " or ".join(
        "below the minimum" if threshold.rule.is_minimum else "above the maximum" for threshold in thresholds
    )
    return Meaning(f"Its signal {thresholds[0].column} is {limits}.", settings)
