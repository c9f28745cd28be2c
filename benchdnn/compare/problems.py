"""Read the shape files in ../inputs: benchdnn descriptors with every field spelled out."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Problem:
    word: str
    name: str
    count: int  # how often the network runs this layer
    g: int
    ic: int
    oc: int
    i: list[int]
    o: list[int]
    k: list[int]
    s: list[int]
    d: list[int]
    p: list[int]


def parse_problem(word: str) -> Problem:
    match = re.fullmatch(r'(\w+)n"([^*]+)\*(\d+)"', word)
    if not match:
        raise ValueError('expected sizes, then n"NAME*COUNT"')
    field = {key: int(value) for key, value in re.findall(r"([a-z]+)(\d+)", match[1].lower())}
    axes = [axis for axis in "dhw" if "i" + axis in field]
    wanted = {"ic", "oc", "iw", *(key + axis for key in "ioksdp" for axis in axes)}
    if missing := wanted - field.keys():
        raise ValueError(f"spell out {', '.join(sorted(missing))}")
    spatial = ([field[key + axis] for axis in axes] for key in "ioksdp")
    channels = (field.get("g", 1), field["ic"], field["oc"])
    return Problem(word, match[2], int(match[3]), *channels, *spatial)


def read_problems(path: str | Path) -> list[Problem]:
    problems = []
    for number, line in enumerate(Path(path).read_text(encoding="utf-8-sig").splitlines(), 1):
        try:
            problems += [parse_problem(word) for word in line.partition("#")[0].split()]
        except ValueError as error:
            raise ValueError(f"{path}:{number}: {error}") from None
    if not problems:
        raise ValueError(f"{path}: no problems")
    return problems
