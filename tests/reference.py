"""Writes docs/reference from the plugins' and roles' own specifications: make docs."""

import ast
import re

import yaml

from tests.lab.shell import CHECKOUT

NOTE = "Generated from the specifications by `make docs`."
INTERNAL = ("bundle",)


def documentation(path):
    """A plugin's DOCUMENTATION, EXAMPLES and RETURN, as text."""
    return {
        node.targets[0].id: node.value.value
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }


def prose(description):
    text = description if isinstance(description, str) else " ".join(description)
    text = re.sub(r"\b(?:RV|[CEMOV])\(((?:\\.|[^)\\])*)\)", lambda found: f"`{found[1].replace(chr(92), '')}`", text)
    return " ".join(re.sub(r"\b[BIU]\(([^)]*)\)", r"\1", text).split())


def rows(options, prefix=""):
    for name, spec in options.items():
        kind = " or ".join(f"`{choice}`" for choice in spec.get("choices", ())) or spec.get("type", "")
        default = "required" if spec.get("required") else ""
        if spec.get("default") not in (None, "", [], {}):
            default = "`" + yaml.safe_dump(spec["default"], default_flow_style=True).split("\n")[0] + "`"
        cells = (f"`{prefix}{name}`", kind, default, prose(spec["description"]))
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield from rows(spec.get("suboptions") or spec.get("options") or spec.get("contains") or {}, f"{prefix}{name}.")


def table(title, options):
    header = [f"| {title} | Type | Default | Meaning |", "|---|---|---|---|"]
    return ["\n".join([*header, *rows(options)])] if options else []


def section(name, spec, title, returns=None):
    summary = f"{prose(spec['short_description']).rstrip('.')}. {prose(spec.get('description', ''))}".strip()
    return [f"## {name}", summary, *table(title, spec.get("options")), *table("Result", returns)]


def plugin(path):
    texts = documentation(path) if path.suffix == ".py" else yaml.safe_load(path.read_text())
    if "DOCUMENTATION" not in texts:
        return []
    spec, returns = (
        yaml.safe_load(part) if isinstance(part, str) else part for part in map(texts.get, ("DOCUMENTATION", "RETURN"))
    )
    return section(spec.get("module") or spec["name"], spec, "Option", returns)


def role(path):
    return section(path.parents[1].name, yaml.safe_load(path.read_text())["argument_specs"]["main"], "Variable")


def pages():
    def found(pattern):
        return [path for path in sorted(CHECKOUT.glob(pattern)) if path.is_file() and path.stem not in INTERNAL]

    parts = {
        "Roles": map(role, found("roles/*/meta/argument_specs.yml")),
        "Modules": map(plugin, found("plugins/modules/*.py")),
        "Plugins": map(plugin, found("plugins/inventory/*") + found("plugins/filter/*")),
    }
    return {
        CHECKOUT / f"docs/reference/{title.lower()}.md": "\n\n".join(
            [f"# {title}", NOTE, *(block for blocks in sections for block in blocks)]
        )
        + "\n"
        for title, sections in parts.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
