// The JSON schema of a TypeScript type.
//
// It is for making values up, so it may allow less than the type does. Where it may allow more,
// it says `x-guess`, and then a handler is not blamed for choking on such a value.

import type { Comparisons } from "./comparisons.ts";
import { type Compiler, choicesOf, is, type Type } from "./compiler.ts";

export type Schema = Record<string, unknown>;

// A library's type can take in thousands of others. It is cut at the first depth at which it fits.
const DEPTHS = [10, 6, 4, 2, 1];
const MOST_TYPES = 3000;

export function guessed(schema: Schema): Schema {
  return { ...schema, "x-guess": true };
}

/** The schema of a type, or null if JSON has no value for it, as for `void`. */
export function schemaOf(compiler: Compiler, comparisons: Comparisons, type: Type): Schema | null {
  for (const deepest of DEPTHS) {
    const writer = new Writer(compiler, comparisons, deepest);
    const schema = writer.write(type);
    if (writer.typesMet > MOST_TYPES) continue;
    const hasDefinitions = Object.keys(writer.definitions).length > 0;
    return hasDefinitions ? { ...schema, $defs: writer.definitions } : schema;
  }
  return guessed({});
}

function isBareKind(schema: Schema): boolean {
  return Object.keys(schema).length === 1 && (schema.type === "string" || schema.type === "number");
}

class Writer {
  typesMet = 0;
  readonly definitions: Record<string, Schema | null> = {};
  private readonly names = new Map<Type, string>(); // of the types that contain themselves
  private readonly path: Type[] = [];

  constructor(
    private readonly compiler: Compiler,
    private readonly comparisons: Comparisons,
    private readonly deepest: number,
  ) {}

  write(type: Type): Schema | null {
    if (is(this.compiler, type, "Void", "Undefined", "Never")) return null;
    const plain = this.plain(type);
    if (plain) return plain;
    if (this.path.includes(type) && !this.names.has(type)) {
      this.names.set(type, `type${this.names.size + 1}`);
    }
    if (this.names.has(type)) return this.reference(type);
    this.typesMet += 1;
    if (this.path.length >= this.deepest || this.typesMet > MOST_TYPES) return guessed({});
    this.path.push(type);
    const schema = this.composite(type);
    this.path.pop();
    const name = this.names.get(type);
    if (name === undefined) return schema;
    this.definitions[name] = schema;
    return this.reference(type);
  }

  private reference(type: Type): Schema {
    return { $ref: `#/$defs/${this.names.get(type)}` };
  }

  private plain(type: Type): Schema | undefined {
    const { compiler } = this;
    if (is(compiler, type, "Any", "Unknown")) return {};
    if (is(compiler, type, "Null")) return { type: "null" };
    if (is(compiler, type, "String")) return { type: "string" };
    if (is(compiler, type, "Number")) return { type: "number" };
    if (is(compiler, type, "Boolean")) return { type: "boolean" };
    if (is(compiler, type, "StringLiteral", "NumberLiteral")) return { const: type.value };
    if (is(compiler, type, "BooleanLiteral")) {
      return { const: compiler.checker.typeToString(type) === "true" };
    }
    return undefined;
  }

  private composite(type: Type): Schema | null {
    const { compiler } = this;
    const { checker } = compiler;
    if (is(compiler, type, "Union")) return this.union(compiler.partsOf(type));
    if (is(compiler, type, "TypeParameter")) {
      const constraint = checker.getBaseConstraintOfType(type);
      return constraint ? this.write(constraint) : {};
    }
    // A template or a brand, as in `string & { brand: "Email" }`, stands for a rule that we lack.
    const parts = is(compiler, type, "Intersection") ? compiler.partsOf(type) : [type];
    if (parts.some((each) => is(compiler, each, "StringLike"))) return guessed({ type: "string" });
    if (parts.some((each) => is(compiler, each, "NumberLike"))) return guessed({ type: "number" });
    if (!is(compiler, type, "Object", "Intersection", "NonPrimitive")) return guessed({});
    if (checker.isTupleType(type)) {
      // An optional element is given, and a rest element is given once.
      const items = checker.getTypeArguments(type).map((each) => this.write(each));
      return { type: "array", prefixItems: items.map((each) => each ?? { type: "null" }) };
    }
    if (checker.isArrayType(type)) {
      const items = this.write(checker.getTypeArguments(type)[0] as Type);
      return items ? { type: "array", items } : { const: [] };
    }
    // This is what a client's Date arrives as.
    if (type.getSymbol()?.name === "Date" && type.getProperty("toISOString")) {
      return { type: "string", format: "date-time" };
    }
    return this.object(type);
  }

  private union(parts: readonly Type[]): Schema | null {
    const schemas = parts.map((each) => this.write(each)).filter((each) => each !== null);
    const constants = schemas.filter((each) => "const" in each);
    const kinds = schemas.filter(isBareKind);
    const choices = schemas.filter((each) => !("const" in each) && !isBareKind(each));
    // As one choice, since `anyOf` a number and a string is how Python describes a decimal.
    if (kinds.length > 1) choices.push({ type: kinds.map((each) => each.type) });
    else choices.push(...kinds);
    if (constants.length > 0) choices.push({ enum: constants.map((each) => each.const) });
    return choices.length > 1 ? { anyOf: choices } : (choices[0] ?? null);
  }

  private object(type: Type): Schema {
    const { compiler } = this;
    if (type.getProperties().length === 0) return this.record(type);
    const properties: Record<string, Schema> = {};
    const required: string[] = [];
    let hasMethods = false;
    for (const member of type.getProperties()) {
      const memberType = compiler.checker.getTypeOfSymbol(member);
      const choices = choicesOf(compiler, memberType);
      if (choices.some((each) => each.getCallSignatures().length > 0)) {
        hasMethods = true;
        continue;
      }
      const isNamedBySymbol = member.name.startsWith("__@");
      const schema = isNamedBySymbol ? null : this.write(memberType);
      if (schema === null) continue;
      properties[member.name] = this.withComparedStrings(member.name, schema);
      const isOptional = (member.flags & compiler.symbolFlags.Optional) !== 0;
      if (!isOptional && !choices.some((each) => is(compiler, each, "Undefined"))) {
        required.push(member.name);
      }
    }
    // A Map, or an instance of a class, does not come through JSON as it went in.
    const schema = { type: "object", properties, required };
    return hasMethods ? guessed(schema) : schema;
  }

  private withComparedStrings(name: string, schema: Schema): Schema {
    const compared = this.comparisons.get(name);
    if (!compared || !isBareKind(schema) || schema.type !== "string") return schema;
    return { anyOf: [{ enum: [...compared] }, schema] };
  }

  private record(type: Type): Schema {
    const values = type.getStringIndexType();
    if (values === undefined) return guessed({ type: "object" });
    const additionalProperties = this.write(values);
    return additionalProperties ? { type: "object", additionalProperties } : { const: {} };
  }
}
