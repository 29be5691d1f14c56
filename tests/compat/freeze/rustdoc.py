"""The public items of library crates, read from rustdoc's JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
FORMAT_VERSION = 57

# rustdoc names the private module that defines an item. These are the modules that export it,
# by crate or by crate and name. Any other item is exported at the root of its crate.
EXPORTED_IN = {
    "axum_core": "axum::response",
    "futures_core": "futures::stream",
    "futures_core::BoxFuture": "futures::future",
    "serde_core": "serde",
    "serde_core::DeserializeOwned": "serde::de",
    "tokio::TcpListener": "tokio::net",
    "tokio::Sender": "tokio::sync::watch",
    "tokio_util": "tokio_util::sync",
}


def kind_of(tagged: Json) -> tuple[str, Json]:
    """The tag and the content of one of rustdoc's enums."""
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


class Crate:
    def __init__(self, file: Path) -> None:
        self.doc: Json = json.loads(file.read_text())
        if (version := self.doc["format_version"]) != FORMAT_VERSION:
            raise SystemExit(f"{file} has format {version}, not {FORMAT_VERSION}")
        root = self.item(self.doc["root"])
        self.name: str = root["name"]
        # Every public path of each item, shortest first.
        self.paths: dict[int, list[str]] = {}
        exports = self._exports(root, self.name)
        for path, key in sorted(exports, key=lambda e: (e[0].count("::"), e[0])):
            self.paths.setdefault(key, []).append(path)

    def item(self, key: int) -> Json:
        """None for an item of another crate."""
        return self.doc["index"].get(str(key))

    def definition(self, key: int) -> tuple[str, ...]:
        return tuple(self.doc["paths"][str(key)]["path"])

    def _exports(self, module: Json, prefix: str) -> Iterator[tuple[str, int]]:
        for key in module["inner"]["module"]["items"]:
            name = self.item(key)["name"]
            if use := self.item(key)["inner"].get("use"):
                key, name = use["id"], use["name"]
                if use["is_glob"]:
                    yield from self._exports(self.item(key), prefix)
                    continue
            yield f"{prefix}::{name}", key
            if (item := self.item(key)) and "module" in item["inner"]:
                yield from self._exports(item, f"{prefix}::{name}")


class Workspace:
    def __init__(self, files: list[Path]) -> None:
        self.crates = [Crate(file) for file in files]
        self._public = {
            crate.definition(key): paths[0]
            for crate in self.crates
            for key, paths in crate.paths.items()
            if crate.item(key)
        }

    def public_path(self, definition: tuple[str, ...]) -> str:
        crate, name = definition[0], definition[-1]
        if crate in ("std", "core", "alloc"):
            return f"std::{definition[1]}::{name}"
        if any(crate == own.name for own in self.crates):
            return self._public[definition]
        module = EXPORTED_IN.get(f"{crate}::{name}") or EXPORTED_IN.get(crate, crate)
        return f"{module}::{name}"
