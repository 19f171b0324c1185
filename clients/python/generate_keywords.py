"""Prints the module that declares a comparison's keywords, from the settings in report.proto.

It is a module, and not a table built on import, so that type checkers and editors see the keywords.
Usage: generate_keywords.py DESCRIPTOR_SET
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor

HEAD = """\
# Generated from report.proto by generate_keywords.py. Do not edit.

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

StrPath: TypeAlias = str | os.PathLike[str]
"""
SCALARS = {
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_DOUBLE: "float",
    FieldDescriptor.CPPTYPE_FLOAT: "float",
    FieldDescriptor.CPPTYPE_STRING: "str",
}


def settings(descriptor_set: Path) -> Iterator[tuple[Any, Any]]:
    """Yields each field of a Comparison with its Setting."""
    pool: Any = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file:
        pool.Add(file)
    classes = message_factory.GetMessageClassesForFiles(
        ["google/protobuf/descriptor.proto", "zooparity/v1/options.proto"], pool
    )
    extension = pool.FindExtensionByName("zooparity.v1.setting")
    for field in pool.FindMessageTypeByName("zooparity.v1.Comparison").fields:
        # Only the pool's own class for the options knows the extension.
        options: Any = classes["google.protobuf.FieldOptions"]()
        options.ParseFromString(field.GetOptions().SerializeToString())
        yield field, options.Extensions[extension]


def enum_words(field: Any) -> dict[str, int]:
    unspecified, *values = field.enum_type.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    return {each.name[len(prefix) :].lower().replace("_", "-"): each.number for each in values}


def type_of(field: Any, setting: Any) -> str:
    if field.message_type:
        return f"Mapping[str, {type_of(field.message_type.fields_by_name['value'], setting)}]"
    if field.enum_type:
        one = f"Literal{list(enum_words(field))}"
    elif setting.is_path:
        one = "StrPath"
    elif setting.choices and setting.HasField("min"):
        one = f"int | Literal{list(setting.choices)}"
    else:
        one = SCALARS.get(field.cpp_type, "int")
    return f"{one} | Sequence[{one}]" if field.is_repeated else one


def main() -> None:
    fields, words, annotations = {}, {}, []
    for field, setting in settings(Path(sys.argv[1])):
        flags = [setting.flag.replace("-", "_")] if setting.flag else []
        for keyword in [] if setting.writes_files else [*flags, *setting.keywords]:
            fields[keyword] = field.name
            if field.enum_type:
                words[keyword] = enum_words(field)
            # The model is the first argument of each call.
            if keyword != "model":
                annotations.append(f"    {keyword}: {type_of(field, setting)} | None")
    print(HEAD)
    print(f"# The field of a Comparison that each keyword sets.\nFIELDS: dict[str, str] = {fields}")
    print(f"# The values of each enum.\nWORDS: dict[str, dict[str, int]] = {words}")
    print("\n\nclass Keywords(TypedDict, total=False):", *annotations, sep="\n")


if __name__ == "__main__":
    main()
