"""What is known of TVM's passes by their names, and of a module by its text."""

import hashlib
import keyword
import re

from passblame_runner.compilers.observed import Role

SPLIT = "SplitHostDevice"
HOST_TARGETS = ("llvm", "c", "cuda_host")
ROLES = {
    **dict.fromkeys(("sequential", "Filter"), Role.FRAME),
    **dict.fromkeys(("InstrumentBoundCheckers", "MakePackedAPI", "VMShapeLower"), Role.GUARD),
    **dict.fromkeys(("AnnotateEntryFunc", "AttachGlobalSymbol", "BindTarget"), Role.LABEL),
    "OOBChecker": Role.VERIFIER,
}
# Comments, attributes, annotations and keywords are spelt anew in each release.
_SPELLING = re.compile(
    r"^\s*(?:#|@|[TRI]\.(?:func_attr|module_attrs|reads|writes)\b|cls = ).*"
    r"|^\s*\w+(?:: .*?)? = T\.(?:decl_buffer|Buffer)\(.*"
    r"|(?<=\w): [TR]\.[^=\n]*(?:=\S[^=\n]*)*(?= = )|\b(?:out_sinfo|sinfo_args|out_ty|ty_args)=.*"
    r"|R\.tuple\(\)|(?<=def )\w+\(.*",
    re.MULTILINE,
)
_TOKEN = re.compile(
    r"\b[TR]\.[\w.]+|\"[\w.]*\"|(?<![\w.])\d[\w.]*|[-+*/%<>&|^]|[=!]=|\b[a-zA-Z_]\w*(?![\w=])"
)
# Code of the user's own, or an op whose arguments decide where it reads and writes.
_OPEN_ENDED = re.compile(
    r"T\.prim_func|R\.[\w.]*(?:call_|packed|Extern|take|gather|scatter|index|alloc|empty"
    r"|dynamic|view|nll_loss|sample|memory\.|vm\.)"
)


def family(name: str) -> str:
    """`s_tir.StmtSimplify` and `tirx.StmtSimplify` are one simplifier, with the same bugs."""
    return name.removeprefix("s_tir.").removeprefix("tirx.") if is_tir(name) else f"relax.{name}"


def is_tir(name: str) -> bool:
    return name.startswith(("tirx.", "s_tir."))


def role(name: str) -> Role:
    last = name.rpartition(".")[2]
    if last.endswith("_pipeline"):
        return Role.FRAME
    return ROLES.get(last, Role.VERIFIER if last.startswith("Verify") else Role.PASS)


def may_take_long(name: str) -> bool:
    return "MetaSchedule" in name or "Tun" in name


def digest(script: str) -> str:
    """Of a module's calls, operators, constants and use of names: what releases print alike."""
    names: dict[str, str] = {}
    tokens = [
        names.setdefault(token, f"${len(names)}")
        if token.isidentifier() and not keyword.iskeyword(token)
        else token
        for token in _TOKEN.findall(_SPELLING.sub("", script))
    ]
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()[:8]


def cannot_misuse_memory(script: str) -> bool:
    """Whether the module holds only operators whose every access is the compiler's own."""
    return not _OPEN_ENDED.search(readable(script))


def readable(script: str) -> str:
    return re.sub(r"\A(?:#.*\n|\n)+", "", script)
