"""Whether an answer follows IFEval's instructions, strictly. lm-eval's checkers decide, but for five.

Three of those take only English, and two would take NLTK's English abbreviations where those are installed.
"""

from functools import cache
from typing import Any

from elmod_assets.recipe.language import Language
from elmod_assets.text.nltk_data import no_nltk_downloads


@cache
def _checkers() -> Any:
    import langdetect

    langdetect.DetectorFactory.seed = 0
    with no_nltk_downloads():
        from lm_eval.tasks.ifeval import instructions_registry
    return instructions_registry.INSTRUCTION_DICT


def kind_of(name: str) -> str:
    """Returns an instruction's name without the language's code, which multilingual editions put first."""
    kind = ":".join(name.split(":")[-2:])
    if kind not in _checkers():
        raise ValueError(f"IFEval has no instruction {name}")
    return kind


def follows(answer: str, prompt: str, kind: str, given: dict[str, Any], language: Language) -> bool:
    """Returns whether the answer follows one instruction. `given` has the instruction's arguments."""
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    match kind:
        case _ if not answer.strip():
            return False
        case "change_case:english_capital":
            return answer.replace("ß", "SS").isupper()
        case "change_case:english_lowercase":
            return answer.islower()
        case "detectable_format:constrained_response":
            return any(phrase in answer for phrase in language.fixed_answers)
        case "length_constraints:number_sentences":
            count = len(PunktSentenceTokenizer().tokenize(answer))
            return (count >= given["num_sentences"]) == (given["relation"] == "at least")
        case "change_case:capital_word_frequency":
            count = sum(word.isupper() for word in NLTKWordTokenizer().tokenize(answer))
            return (count >= given["capital_frequency"]) == (given["capital_relation"] == "at least")
    checker = _checkers()[kind](kind)
    checker.build_description(**{name: value for name, value in given.items() if value})
    if "prompt" in (checker.get_instruction_args() or ()):
        checker.build_description(prompt=prompt)
    return bool(checker.check_following(answer))
