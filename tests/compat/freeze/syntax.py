"""Writes rustdoc's types, bounds and generics as Rust."""

import re
from dataclasses import dataclass, field, replace

from rustdoc import Crate, Json, Workspace, kind_of

PRELUDE = re.compile(
    r"std::(boxed|clone|cmp|convert|default|future|iter|marker|ops|option|result|string|vec)::"
    r"(AsRef|Box|Clone|Copy|Default|Eq|Fn|FnMut|FnOnce|From|Future|Into|IntoIterator|Iterator"
    r"|Option|Ord|PartialEq|PartialOrd|Result|Send|Sized|String|Sync|TryFrom|Unpin|Vec)"
)


def named(path: str) -> str:
    """Marks a path, so that the file that it ends up in can import it."""
    match = PRELUDE.fullmatch(path)
    return match[2] if match else f"`{path}`"


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


@dataclass(frozen=True)
class Syntax:
    workspace: Workspace
    crate: Crate
    # What to write for `Self`, a type parameter or a lifetime. An elided lifetime is `'_`.
    substitutes: dict[str, str] = field(default_factory=dict)

    def given(self, substitutes: dict[str, str]) -> "Syntax":
        return replace(self, substitutes=self.substitutes | substitutes)

    def concrete(self, generics: Json) -> "Syntax":
        """Writes `'static` for each lifetime parameter, and `String` for each type parameter."""
        names = [param["name"] for param in generics["params"]]
        return self.given({n: "'static" if n[0] == "'" else "String" for n in names})

    def name(self, name: str) -> str:
        return self.substitutes.get(name, name)

    def type(self, node: Json) -> str:
        kind, inner = kind_of(node)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic":
                return self.name(inner)
            case "primitive":
                return "!" if inner == "never" else str(inner)
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "borrowed_ref":
                lifetime = self.name(inner["lifetime"] or "'_")
                target = self.type(inner["type"])
                if target.startswith(("dyn ", "impl ")) and " + " in target:
                    target = f"({target})"
                lifetime = "" if lifetime == "'_" else f"{lifetime} "
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{target}"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                bounds = [self.path(bound["trait"]) for bound in inner["traits"]]
                if inner["lifetime"]:
                    bounds.append(self.name(inner["lifetime"]))
                return f"dyn {' + '.join(bounds)}"
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
        raise SystemExit(f"cannot write a type of kind {kind}")

    def path(self, node: Json, more: list[str] | None = None) -> str:
        """`more` are further arguments, such as `Target = T`."""
        path = named(self.workspace.public_path(self.crate.definition(node["id"])))
        if not node["args"]:
            return path + angled(more or [])
        kind, args = kind_of(node["args"])
        if kind == "parenthesized":
            inputs = ", ".join(map(self.type, args["inputs"]))
            return f"{path}({inputs}){self.returns(args['output'])}"
        parts = [
            self.name(arg["lifetime"]) if "lifetime" in arg else self.type(arg["type"])
            for arg in args["args"]
        ]
        for constraint in args["constraints"]:
            equal = constraint["binding"]["equality"]["type"]
            parts.append(f"{constraint['name']} = {self.type(equal)}")
        return path + angled(parts + (more or []))

    def returns(self, output: Json) -> str:
        return f" -> {self.type(output)}" if output else ""

    def bounds(self, bounds: list[Json]) -> str:
        return " + ".join(self._bound(*kind_of(bound)) for bound in bounds)

    def _bound(self, kind: str, inner: Json) -> str:
        if kind == "outlives":
            return self.name(inner)
        if kind == "use":
            return f"use<{', '.join(self.name(kind_of(arg)[1]) for arg in inner)}>"
        return ("?" if inner["modifier"] == "maybe" else "") + self.path(inner["trait"])

    def parameters(self, generics: Json) -> list[str]:
        """The declared parameters, each with its bounds, also those of a `where` clause."""
        bounds: dict[str, list[Json]] = {}
        for param in generics["params"]:
            kind, inner = kind_of(param["kind"])
            if kind == "lifetime":
                bounds[param["name"]] = [{"outlives": o} for o in inner["outlives"]]
            elif not inner["is_synthetic"]:
                bounds[param["name"]] = list(inner["bounds"])
        for predicate in generics["where_predicates"]:
            bound = predicate["bound_predicate"]
            bounds[bound["type"]["generic"]] += bound["bounds"]
        return [f"{n}: {self.bounds(b)}" if b else n for n, b in bounds.items()]
