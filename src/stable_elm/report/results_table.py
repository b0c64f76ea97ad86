"""A comparison as a paper prints it: data sets by models, in LaTeX, Markdown or plain cells."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from scipy.stats import rankdata

from stable_elm._runtime.text import printable
from stable_elm.evaluation.compare.summaries import loss_of
from stable_elm.evaluation.compare.trials import ResultRow

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}
_LATEX |= {  # pdflatex has no Greek text
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_SYMBOLS = {letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΥΦΨΩ"}
_SYMBOLS |= {"Λ": "Lambda", "∆": "Delta", "ς": "varsigma", "ϵ": "epsilon", "ϕ": "phi", "ℓ": "ell"}
_SYMBOLS |= {"≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "∼": "sim", "±": "pm", "∞": "infty"}
_SYMBOLS |= {"√": "surd", "∑": "sum", "∂": "partial", "∇": "nabla", "∈": "in", "†": "dagger"}
_LATEX |= {sign: f"$\\{command}$" for sign, command in _SYMBOLS.items()}
_LATEX |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)) | {"−": "$-$"}
_LATEX |= {sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_LATEX |= {sign: f"$^{digit}$" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")} | {"⁻": "$^-$"}


class ScoreCell(NamedTuple):
    text: str = ""
    is_best: bool = False
    mark: str = ""  # * if it is significantly worse than the reference, and † if it is better


@dataclass(frozen=True)
class ResultsTable:
    keys: list[str]  # the headings of the columns that name a row
    models: list[str]
    parts: list[str]  # the columns of each model
    rows: list[tuple[list[str], list[ScoreCell]]]
    footer: list[tuple[list[str], list[ScoreCell]]]
    caption: str

    @classmethod
    def of(
        cls,
        models: list[str],
        summary: list[ResultRow],
        tests: list[ResultRow],
        sized: list[ResultRow],
        folds_made: str,
        control: str | None,
        scoring: str | None = None,
    ) -> Self:
        """With ``sized`` rows, each data set has a row for each size, and training errors too."""
        measure = "score" if any("score" in row for row in summary) else "test_error"
        parts = ["train_error"] * bool(sized and measure != "score") + [measure]
        rows, results = [], []
        for name, size in dict.fromkeys(
            (r.get("dataset"), r.get("n_asked")) for r in sized or summary
        ):
            in_set = [r for r in (*summary, *sized) if r.get("dataset") == name]
            found = {r["model"]: r for r in in_set if r.get("n_asked", size) == size}
            scored = {model: row for model, row in found.items() if not row["failure"]}
            least = min(map(loss_of, scored.values()), default=0)
            best = [model for model, row in scored.items() if loss_of(row) == least]
            own = [t for t in tests if (t.get("dataset"), t.get("n_asked")) == (name, size)]
            marks = _marks(own, best[:1] if control is None else [control])
            typical = min((abs(r[measure]) for r in in_set if r.get(measure)), default=1)
            cells = [
                ScoreCell(
                    _figures(scored.get(model), part, typical),
                    part == measure and model in best,
                    marks.get(model, "") * (part == measure),
                )
                for model in models
                for part in parts
            ]
            names = [str(key) for key in (name, size) if key is not None]
            rows.append((names or [measure.replace("_", " ").capitalize()], cells))
            results.append([scored.get(model) for model in models])
        keys = ["Data set"] * ("dataset" in summary[0]) + ["L"] * bool(sized) or ["Result"]
        footer = [
            (
                [title] + [""] * (len(keys) - 1),
                [ScoreCell(text * (part == measure)) for text in texts for part in parts],
            )
            for title, texts in _overall(results).items()
        ]
        name_of_measure = f"score {scoring}" if scoring else measure.replace("_", " ")
        reference = "the best" if control is None else control
        caption = (
            f"Mean ± standard deviation of the {name_of_measure} over {folds_made}. The "
            f"best is in bold, and * marks a model that is worse than {reference}"
            f"{', and † one that is better,' * (control is not None)} at the 5% level (Nadeau and "
            "Bengio's corrected t-test, with Holm's correction)."
        )
        return cls(keys, models, [part.split("_")[0] for part in parts], rows, footer, caption)

    def _grid(
        self, text: Callable[[str], str], bold: str, mark: Callable[[str], str]
    ) -> list[list[str]]:
        def shown(cell: ScoreCell) -> str:
            marked = mark(cell.mark) if cell.mark else ""
            return (bold if cell.is_best else "{}").format(cell.text) + marked

        titles = [
            f"{m} {part}" if self.parts[1:] else m for m in self.models for part in self.parts
        ]
        rows = ([*map(text, keys), *map(shown, cells)] for keys, cells in self.rows + self.footer)
        return [list(map(text, [*self.keys, *titles])), *rows]

    @property
    def plain_caption(self) -> str:
        return self.caption.replace("The best is in bold, and *", "A *")

    def plain(self) -> list[list[str]]:
        return self._grid(printable, "{} (best)", " {}".format)

    def markdown(self) -> str:
        def text(name: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~!#@:])", r"\\\1", printable(name))

        header, *rows = self._grid(text, "**{}**", lambda mark: " " + text(mark))
        rule = ["---"] * len(self.keys) + ["---:"] * (len(header) - len(self.keys))
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return "\n".join([*lines, "", text(self.caption), ""])

    def latex(self) -> str:
        def text(name: str) -> str:
            return printable(name).translate(str.maketrans(_LATEX))

        def line(cells: list[str]) -> str:
            return " & ".join(cells).replace(" ± ", r" $\pm$ ") + r" \\"

        marks = {"*": r"\rlap{$^{*}$}", "†": r"\rlap{$^{\dagger}$}"}
        header, *rows = self._grid(text, r"\textbf{{{}}}", marks.__getitem__)
        rows, footer = rows[: len(self.rows)], rows[len(self.rows) :]
        n_keys, lines = len(self.keys), [line(header)]
        if self.parts[1:]:
            spans = [rf"\multicolumn{{2}}{{c}}{{{text(model)}}}" for model in self.models]
            rules = (rf"\cmidrule(lr){{{j}-{j + 1}}}" for j in range(n_keys + 1, len(header), 2))
            lines = [line([""] * n_keys + spans), "".join(rules)]
            lines.append(line(self.keys + self.parts * len(spans)))
        for above, row in zip([None, *rows], rows, strict=False):
            is_continued = above is not None and n_keys == 2 and above[0] == row[0]
            lines += [r"\midrule"] * (above is None or (n_keys == 2 and not is_continued))
            lines.append(line(["", *row[1:]] if is_continued else row))
        lines += [r"\midrule", *map(line, footer)]
        return "\n".join(
            [
                "% Written by stable-elm. It needs booktabs; with graphicx it shrinks to fit.",
                rf"% \caption{{{text(self.caption)}}}",
                r"\noindent{\providecommand{\resizebox}[3]{#3}%",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * n_keys}{'r' * (len(header) - n_keys)}}}",
                *(r"\toprule", *lines, r"\bottomrule", r"\end{tabular}}}", ""),
            ]
        )


def _marks(tests: list[ResultRow], reference: list[str]) -> dict[str, str]:
    real = [test for test in tests if test["p_holm"] < 0.05]
    worse = {test["worse"]: "*" for test in real if test["better"] in reference}
    return worse | {test["better"]: "†" for test in real if test["worse"] in reference}


def _overall(results: list[list[ResultRow | None]]) -> dict[str, list[str]]:
    """Each model's figures over the table's rows. It ranks last where it failed."""
    ranks = rankdata([[loss_of(r) if r else math.inf for r in row] for row in results], axis=1)
    times = ([r["fit_seconds"] for r in model if r] for model in zip(*results, strict=True))
    overall = {"Mean rank": [f"{rank:.2f}" for rank in ranks.mean(axis=0)]} if results[1:] else {}
    return overall | {
        "Fit time (s)": [f"{fmean(each):#.3g}".rstrip(".") if each else "" for each in times]
    }


def _figures(row: ResultRow | None, key: str, typical: float) -> str:
    """To four digits of the data set's least figure, so that its rows line up."""
    if row is None:
        return "failed"
    decimals = max(3 - math.floor(math.log10(typical)), 0)
    values = row[key], row.get(f"{key.removesuffix('_error')}_sd")
    text = " ± ".join(
        f"{x:.{decimals}f}" if decimals < 8 and abs(x) < 1e5 * typical else f"{x:.3g}"
        for x in values
        if x is not None
    )
    is_resized = row.get("n_hidden") != row.get("n_asked") and key != "train_error"
    return f"{text} ({row['n_hidden']} units)" if is_resized else text
