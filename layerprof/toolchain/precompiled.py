"""Finds the #include lines at the start of a source file.

They take most of its compile time and rarely change, so they are worth precompiling.
"""

import re
from pathlib import Path

COMMENT = re.compile(r"//(?:\\\n|.)*|/\*[\s\S]*?\*/")
# Headers that may be included twice: the standard library's, the compiler's and layerprof's.
GUARDED_INCLUDE = re.compile(
    r'#\s*include\s*(<[a-z_]+>|<(omp|\w+intrin)\.h>|"(layers|harness)/[\w/]+\.hpp")'
)
LOCAL_INCLUDE = re.compile(r'#\s*include\s*"(.+)"')


def read_leading_includes(source: Path, follow_local: bool = True) -> str:
    """Return the guarded #include lines that precede all other code in `source`.

    Including them in advance cannot change the program. With `follow_local`, the search continues
    into the first local header.
    """
    includes = ""
    for line in COMMENT.sub(" ", source.read_text("utf-8-sig", "replace")).split("\n"):
        line = line.strip()
        local_include = LOCAL_INCLUDE.fullmatch(line) if follow_local else None
        if GUARDED_INCLUDE.fullmatch(line):
            includes += f"{line}\n"
        elif local_include and (header := source.parent / local_include[1]).is_file():
            return includes + read_leading_includes(header, follow_local=False)
        elif line not in ("", "#pragma once"):
            break
    return includes
