"""The header's frame, and users' text as C strings."""

import re
from collections.abc import Iterable
from pathlib import Path

import stable_elm
from stable_elm.export.c_functions import CFile


def prefix_of(path: Path) -> str:
    """The file's name, as the start of C identifiers."""
    if path.suffix != ".c" or not re.fullmatch(r"[\w .+-]+", path.name):
        raise ValueError(
            f"Cannot write C to {path}: the name must end in .c, and hold only letters, digits, "
            "spaces and _ . + -"
        )
    spelt = re.sub(r"[^ -~]", lambda letter: f"u{ord(letter[0]):04x}", path.stem)
    name = re.sub(r"\W", "_", spelt)
    return name if name[0].isalpha() else f"model_{name}"


def c_string(text: object) -> str:
    """Nothing in it can end the string. A question mark could start a trigraph."""

    def escaped(character: str) -> str:
        if character in '"\\?':
            return f"\\{character}"
        if character.isprintable():
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))

    return f'"{"".join(map(escaped, str(text)))}"'


def text_list(macro: str, texts: Iterable[object]) -> str:
    """An initialiser, which costs nothing unless it is used. Users' text never enters a comment."""
    entries = "".join(f"    /* {i} */ {c_string(text)}, \\\n" for i, text in enumerate(texts))
    return f"#define {macro} {{ \\\n{entries}}}"


def header(source: CFile, definitions: list[str], declarations: str) -> str:
    upper = source.prefix.upper()
    defined = "\n".join(definitions)
    return f"""/* Written by stable-elm {stable_elm.__version__}.
 * C99. Link with libm, and do not use -ffast-math. It allocates nothing and has no global state.
 * Constants: {source.constant_bytes:,} bytes. Stack: at most about {source.stack_bytes:,} bytes. */
#ifndef {upper}_MODEL_H
#define {upper}_MODEL_H

{defined}

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif

#endif
"""
