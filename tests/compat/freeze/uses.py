"""For each public item, Rust code that compiles only while the item is as released.

The macros are those of `../items.rs`.
"""

import re
from collections.abc import Iterator

from rustdoc import Json, kind_of
from syntax import Syntax, angled, named

LINE_WIDTH = 94
# Unstable or hidden traits, and unwind safety, which any private field can take away.
UNPROMISED_TRAITS = {
    "ComposeSchema",
    "Freeze",
    "RefUnwindSafe",
    "StructuralPartialEq",
    "TrivialClone",
    "UnsafeUnpin",
    "UnwindSafe",
}


def uses(syntax: Syntax) -> Iterator[str]:
    crate = syntax.crate
    for key, paths in sorted(crate.paths.items(), key=lambda entry: entry[1]):
        item = crate.item(key)
        kind, inner = kind_of(item["inner"] if item else "foreign")
        unchecked = kind in ("module", "foreign")
        yield from (f"use {path} as _;" for path in paths[0 if unchecked else 1 :])
        name = named(paths[0])
        match kind:
            case "function":
                yield function(syntax, name, inner, [])
            case "constant":
                yield f"const _: {syntax.type(inner['type'])} = {name};"
            case "type_alias":
                yield from alias(syntax, name, inner)
            case "struct":
                yield from struct(syntax, name, item)
                yield from impls(syntax, name, inner["impls"])
            case "enum":
                yield enum(syntax, name, item)
                yield from impls(syntax, name, inner["impls"])
            case "trait":
                yield from trait(syntax, name, inner)
            case _ if not unchecked:
                raise SystemExit(f"cannot freeze {paths[0]}, a {kind}")


def function(
    syntax: Syntax, name: str, inner: Json, outer_parameters: list[str]
) -> str:
    """A function pointer if one can express the signature, else a function that passes a call on."""
    signature, header = inner["sig"], inner["header"]
    parameters = outer_parameters + syntax.parameters(inner["generics"])
    inputs = [syntax.type(node) for _, node in signature["inputs"]]
    output = syntax.type(signature["output"] or {"tuple": []})
    # Outside a method, a result that borrows from `self` has to say so.
    if inputs and signature["inputs"][0][0] == "self" and re.match("&(?!')", inputs[0]):
        borrowing = syntax.given({"'_": "'s"})
        borrowed = borrowing.type(signature["output"] or {"tuple": []})
        if borrowed != output:
            inputs[0], output = borrowing.type(signature["inputs"][0][1]), borrowed
            parameters.insert(0, "'s")
    parameters.sort(key=lambda parameter: parameter[0] != "'")
    generic = any(p[0] != "'" for p in parameters) or "impl " in "".join(inputs)
    if header["is_async"]:
        # Whether a generic function's future is `Send` depends on its arguments.
        output = f"impl Future<Output = {output}>{'' if generic else ' + Send'}"
    returns = "" if output == "()" else f" -> {output}"
    opaque = generic or "impl " in output
    if not opaque and not header["is_const"] and parameters in ([], ["'s"]):
        binder = "for<'s> " if parameters else ""
        return f"const _: {binder}fn({', '.join(inputs)}){returns} = {name};"
    arguments = [chr(ord("a") + index) for index in range(len(inputs))]
    declared = ", ".join(f"{a}: {written}" for a, written in zip(arguments, inputs))
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", "_".join(re.findall(r"\w+", name)[1:]))
    head = f"{'const ' * header['is_const']}fn call_{words.lower()}{angled(parameters)}"
    return f"{head}({declared}){returns} {{ {name}({', '.join(arguments)}) }}"


def instance(syntax: Syntax, name: str, generics: Json) -> str:
    return name + angled([syntax.name(param["name"]) for param in generics["params"]])


def alias(syntax: Syntax, name: str, inner: Json) -> Iterator[str]:
    syntax, params = syntax.concrete(inner["generics"]), inner["generics"]["params"]
    written = instance(syntax, name, inner["generics"])
    yield f"same_type!({written}, {syntax.type(inner['type'])});"
    defaults = {
        param["name"]: syntax.type(default)
        for param in params
        if (default := param["kind"].get("type", {}).get("default"))
    }
    if defaults:
        written = instance(syntax, name, {"params": params[: -len(defaults)]})
        yield f"same_type!({written}, {syntax.given(defaults).type(inner['type'])});"


def fields(syntax: Syntax, keys: list[int | None]) -> list[tuple[str, str]]:
    items = [syntax.crate.item(key) for key in keys if key is not None]
    return [(i["name"], syntax.type(i["inner"]["struct_field"])) for i in items]


def listing(macro: str, subject: str, entries: list[str]) -> str:
    """rustfmt leaves these macros alone, so their lines are filled here."""
    separator = " +" if macro == "implements" else ","
    words = [entry + separator for entry in entries[:-1]] + entries[-1:]
    lines = [f"{subject} =>"]
    for word in words:
        if width(f"{lines[-1]} {word}") > LINE_WIDTH:
            lines.append(word)
        else:
            lines[-1] += f" {word}"
    if width(short := f"{macro}! {{ {' '.join(lines)} }}") <= LINE_WIDTH:
        return short
    return f"{macro}! {{\n" + "".join(f"    {line}\n" for line in lines) + "}"


def width(code: str) -> int:
    """Its length once its paths are imported."""
    return len(re.sub(r"`[\w:]+::|`", "", code))


def struct(syntax: Syntax, name: str, item: Json) -> Iterator[str]:
    inner = item["inner"]["struct"]
    syntax = syntax.concrete(inner["generics"])
    subject = instance(syntax, name, inner["generics"])
    shape, body = kind_of(inner["kind"])
    if shape == "plain":
        keys, private = body["fields"], body["has_stripped_fields"]
    else:
        keys, private = body or [], None in (body or [])
    public = fields(syntax.given({"Self": subject}), keys)
    closed = not private and "non_exhaustive" not in item["attrs"]
    if closed and shape == "unit":
        yield f"const _: {subject} = {name};"
    elif closed and shape == "tuple":
        yield f"const _: fn({', '.join(t for _, t in public)}) -> {subject} = {name};"
    if public or (closed and shape == "plain"):
        macro = "closed_struct" if closed else "open_struct"
        yield listing(macro, subject, [f"{field}: {t}" for field, t in public])


def enum(syntax: Syntax, name: str, item: Json) -> str:
    inner = item["inner"]["enum"]
    syntax = syntax.concrete(inner["generics"])
    subject = instance(syntax, name, inner["generics"])
    syntax = syntax.given({"Self": subject})
    variants = []
    for variant in map(syntax.crate.item, inner["variants"]):
        shape, body = kind_of(variant["inner"]["variant"]["kind"])
        keys = body["fields"] if shape == "struct" else body or []
        parts = fields(syntax, keys)
        labelled = [f"{field}: {t}" for field, t in parts]
        if "non_exhaustive" in variant["attrs"]:
            content = f" {{ {', '.join(['..', *labelled])} }}"
        elif shape == "struct":
            content = f" {{ {', '.join(labelled)} }}"
        else:
            content = f"({', '.join(t for _, t in parts)})" * (shape == "tuple")
        variants.append(variant["name"] + content)
    closed = (
        not inner["has_stripped_variants"] and "non_exhaustive" not in item["attrs"]
    )
    return listing("closed_enum" if closed else "open_enum", subject, variants)


def impls(syntax: Syntax, name: str, keys: list[int]) -> Iterator[str]:
    traits: dict[str, set[str]] = {}
    members: list[tuple[str, str]] = []
    for block in (syntax.crate.item(key)["inner"]["impl"] for key in keys):
        if block["blanket_impl"] or block["is_negative"]:
            continue
        items = [syntax.crate.item(key) for key in block["items"]]
        if not block["trait"]:
            members += [(i["name"], member(syntax, name, i, block)) for i in items]
        elif syntax.crate.definition(block["trait"]["id"])[-1] not in UNPROMISED_TRAITS:
            concrete = syntax.concrete(block["generics"]).given({"'_": "'static"})
            subject = concrete.type(block["for"])
            concrete = concrete.given({"Self": subject, "'de": "'de"})
            traits.setdefault(subject, set()).add(
                bound(concrete, block["trait"], items)
            )
    for subject, bounds in sorted(traits.items()):
        yield listing("implements", subject, sorted(bounds))
    yield from (code for _, code in sorted(members))


def bound(syntax: Syntax, path: Json, items: list[Json]) -> str:
    associated = [
        f"{item['name']} = {syntax.type(item['inner']['assoc_type']['type'])}"
        for item in items
        if item and "assoc_type" in item["inner"]
    ]
    written = syntax.path(path, associated)
    owned = written == named("serde::Deserialize") + "<'de>"
    return named("serde::de::DeserializeOwned") if owned else written


def member(syntax: Syntax, owner: str, item: Json, block: Json) -> str:
    kind, inner = kind_of(item["inner"])
    name = f"{owner}::{item['name']}"
    if kind == "function":
        # The lifetime of an `impl Type<'_>` is one for all arguments, so it needs a name.
        subject = syntax.given({"'_": "'t"}).type(block["for"])
        elided = ["'t"] * (subject != syntax.type(block["for"]))
        outer = elided + syntax.parameters(block["generics"])
        return function(syntax.given({"Self": subject}), name, inner, outer)
    concrete = syntax.concrete(block["generics"])
    concrete = concrete.given({"Self": concrete.type(block["for"])})
    return f"const _: {concrete.type(inner['type'])} = {name};"


def trait(syntax: Syntax, name: str, inner: Json) -> Iterator[str]:
    """Implements it with the required methods alone, and again with all of them."""
    supertraits = [syntax.bounds([bound]) for bound in inner["bounds"]]
    if inner["is_dyn_compatible"]:
        yield listing("implements", f"dyn {name}", [name, *supertraits])
    every = [syntax.crate.item(key) for key in inner["items"]]
    required = [item for item in every if not item["inner"]["function"]["has_body"]]
    derive = "#[derive(Debug)]" * (named("std::fmt::Debug") in supertraits)
    for items in [required] if required == every else [required, every]:
        methods = "\n".join(method(syntax, item) for item in items)
        attribute = "#[async_trait::async_trait]" * ("async fn" in methods)
        block = f"{attribute} impl {name} for Outside {{ {methods} }}"
        yield f"const _: () = {{ {derive} struct Outside; {block} }};"


def method(syntax: Syntax, item: Json) -> str:
    inner = item["inner"]["function"]
    names = [param["name"] for param in inner["generics"]["params"]]
    output, generics = inner["sig"]["output"], inner["generics"]
    # `async_trait` names the elided lifetimes and boxes the future. Both are undone here.
    if is_async := "'async_trait" in names:
        syntax = syntax.given({n: "'_" for n in names if n.startswith("'life")})
        for _ in ("Pin", "Box"):
            output = output["resolved_path"]["args"]["angle_bracketed"]["args"][0][
                "type"
            ]
        future = output["dyn_trait"]["traits"][0]["trait"]["args"]["angle_bracketed"]
        output = future["constraints"][0]["binding"]["equality"]["type"]
        generics = {"params": [], "where_predicates": []}
    inputs = ", ".join(
        f"{'self' if name == 'self' else '_'}: {syntax.type(node)}"
        for name, node in inner["sig"]["inputs"]
    )
    inputs = re.sub(r"^self: (&|&mut )?Self\b", r"\1self", inputs)
    returns = syntax.returns(output).removesuffix(" -> ()")
    head = (
        f"{'async ' * is_async}fn {item['name']}{angled(syntax.parameters(generics))}"
    )
    return f"{head}({inputs}){returns} {{ any() }}"
