"""A comparison as a paper prints it: data sets by models, in LaTeX, Markdown or plain cells."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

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


class ScoreCell(NamedTuple):
    text: str = ""
    is_best: bool = False
    is_worse: bool = False  # than the best, significantly


@dataclass(frozen=True)
class ResultsTable:
    keys: list[str]  # the headings of the columns that name a row
    models: list[str]
    parts: list[str]  # the columns of each model
    rows: list[tuple[list[str], list[ScoreCell]]]
    caption: str

    @classmethod
    def of(
        cls,
        summary: list[ResultRow],
        tests: list[ResultRow],
        sized: list[ResultRow],
        folds_made: str,
    ) -> Self:
        """With ``sized`` rows, each data set has a row for each size, and training errors too."""
        models = list(dict.fromkeys(row["model"] for row in (*sized, *summary)))
        measure = "score" if any("score" in row for row in summary) else "test_error"
        parts, rows = ["train_error"] * bool(sized and measure != "score") + [measure], []
        for name, size in dict.fromkeys(
            (r.get("dataset"), r.get("n_asked")) for r in sized or summary
        ):
            in_set = [r for r in (*summary, *sized) if r.get("dataset") == name]
            found = {r["model"]: r for r in in_set if r.get("n_asked", size) == size}
            scored = {model: row for model, row in found.items() if not row["failure"]}
            least = min(map(loss_of, scored.values()), default=0)
            best = [model for model, row in scored.items() if loss_of(row) == least]
            worse = [
                test["worse"]
                for test in tests
                if (test.get("dataset"), test.get("n_asked")) == (name, size)
                if test["better"] in best[:1] and test["p_holm"] < 0.05
            ]
            typical = min((abs(r[measure]) for r in in_set if r.get(measure)), default=1)
            cells = [
                ScoreCell(_figures(scored.get(model), part, typical))._replace(
                    is_best=part == measure and model in best,
                    is_worse=part == measure and model in worse,
                )
                for model in models
                for part in parts
            ]
            rows.append(([str(key) for key in (name, size) if key is not None], cells))
        keys = ["Data set"] * ("dataset" in summary[0]) + ["L"] * bool(sized)
        caption = (
            f"Mean ± standard deviation of the {measure.replace('_', ' ')} over {folds_made}. The "
            "best is in bold, and * marks a model that is worse at the 5% level (Nadeau and "
            "Bengio's corrected t-test, with Holm's correction)."
        )
        return cls(keys, models, [part.split("_")[0] for part in parts], rows, caption)

    def _grid(self, text: Callable[[str], str], bold: str, star: str) -> list[list[str]]:
        def shown(cell: ScoreCell) -> str:
            return (bold if cell.is_best else "{}").format(cell.text) + star * cell.is_worse

        titles = [
            f"{m} {part}" if self.parts[1:] else m for m in self.models for part in self.parts
        ]
        rows = ([*map(text, keys), *map(shown, cells)] for keys, cells in self.rows)
        return [list(map(text, [*self.keys, *titles])), *rows]

    @property
    def plain_caption(self) -> str:
        return self.caption.replace("The best is in bold, and *", "A *")

    def plain(self) -> list[list[str]]:
        return self._grid(printable, "{} (best)", " *")

    def markdown(self) -> str:
        def text(name: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~!#@:])", r"\\\1", printable(name))

        header, *rows = self._grid(text, "**{}**", r" \*")
        rule = ["---"] * len(self.keys) + ["---:"] * (len(header) - len(self.keys))
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return "\n".join([*lines, "", self.caption.replace("*", r"\*"), ""])

    def latex(self) -> str:
        def text(name: str) -> str:
            return printable(name).translate(str.maketrans(_LATEX))

        def line(cells: list[str]) -> str:
            return " & ".join(cells).replace(" ± ", r" $\pm$ ") + r" \\"

        header, *rows = self._grid(text, r"\textbf{{{}}}", r"\rlap{$^{*}$}")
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
        return "\n".join(
            [
                "% Written by stable-elm. It needs booktabs; with graphicx it shrinks to fit.",
                f"% {self.caption}",
                r"\noindent{\providecommand{\resizebox}[3]{#3}%",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * n_keys}{'r' * (len(header) - n_keys)}}}",
                *(r"\toprule", *lines, r"\bottomrule", r"\end{tabular}}}", ""),
            ]
        )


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
