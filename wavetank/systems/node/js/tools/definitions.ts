// Finds the services and the awakeables in the user's files, and the types that they take.

import { type Comparisons, comparisonsIn } from "./comparisons.ts";
import {
  type Compiler,
  choicesOf,
  is,
  type Node,
  type Signature,
  type SourceFile,
  type Type,
  typeOfMember,
  walk,
} from "./compiler.ts";
import { guessed, type Schema, schemaOf } from "./json-schema.ts";

/** Null if it takes no input, and `true` if its type says nothing, as `any` does. */
type Input = Schema | null | true;

interface Service {
  name: string | null; // null if only the running program knows it
  handlers: Record<string, Input>;
}

interface Awakeable {
  file: string;
  line: number;
  schema: Schema;
}

interface Call extends Node {
  readonly expression: Node;
  readonly arguments: readonly Node[];
}

interface SdkCall {
  call: Call;
  file: SourceFile;
  result: Type;
  lastArgument: Type | undefined;
  inputPosition: number; // among a handler's parameters: a generator has no context before it
}

interface Reader extends Compiler {
  readonly comparisons: Comparisons;
}

export interface Definitions {
  services: Service[];
  awakeables: Awakeable[];
  hasOwnSerde: boolean; // if so, what is sent may not look like the type
}

export function definitionsIn(compiler: Compiler): Definitions {
  const { kinds } = compiler;
  const calls: SdkCall[] = [];
  let hasOwnSerde = false;
  for (const file of compiler.files) {
    walk(file, (node) => {
      if (node.kind === kinds.CallExpression) {
        const call = asSdkCall(compiler, node as Call, file);
        if (call) calls.push(call);
      }
      if ([kinds.PropertyAssignment, kinds.ShorthandPropertyAssignment].includes(node.kind)) {
        hasOwnSerde ||= setsOwnSerde(compiler, node as Node & { name: Node });
      }
    });
  }
  const untyped = new Set(calls.filter((each) => hidesAnInput(compiler, each)).map(resultOf));
  const reader = { ...compiler, comparisons: comparisonsIn(compiler) };
  return {
    services: calls.flatMap((each) => asService(reader, each, untyped) ?? []),
    awakeables: calls.flatMap((each) => asAwakeable(reader, each) ?? []),
    hasOwnSerde,
  };
}

function resultOf(call: SdkCall): Type {
  return call.result;
}

/** Knows a call of the SDK by where its function is declared, however that was imported. */
function asSdkCall(compiler: Compiler, call: Call, file: SourceFile): SdkCall | undefined {
  const { checker } = compiler;
  const [signature] = checker.getTypeAtLocation(call.expression).getCallSignatures();
  const declaredIn = signature ? compiler.fileOf(signature) : "";
  if (!declaredIn.includes("/@restatedev/restate-sdk")) return undefined;
  const last = call.arguments.at(-1);
  return {
    call,
    file,
    result: checker.getTypeAtLocation(call),
    lastArgument: last && checker.getTypeAtLocation(last),
    inputPosition: declaredIn.includes("/@restatedev/restate-sdk-gen/") ? 0 : 1,
  };
}

/** Whether the option names the user's own serde. The SDK's show in what the endpoint declares. */
function setsOwnSerde(compiler: Compiler, option: Node & { name: Node }): boolean {
  if (!["input", "serde"].includes(option.name.getText())) return false;
  if (/:\s*(\w+\.)?serde\.\w/.test(option.getText())) return false;
  return compiler.checker.getTypeAtLocation(option.name).getProperty("deserialize") !== undefined;
}

/** In `createObjectHandler(async (ctx, input) => …)` the SDK takes an untyped input for `void`. */
function hidesAnInput(compiler: Compiler, { lastArgument, inputPosition }: SdkCall): boolean {
  const [wrapped] = lastArgument?.getCallSignatures() ?? [];
  if (!wrapped || wrapped.getParameters().length <= inputPosition) return false;
  return is(compiler, wrapped.getTypeParameterAtPosition(inputPosition), "Void");
}

function asService(compiler: Reader, call: SdkCall, untyped: Set<Type>): Service | undefined {
  const name = typeOfMember(compiler, call.result, "name");
  const members = call.lastArgument && typeOfMember(compiler, call.lastArgument, "handlers");
  if (!name || !members) return undefined;
  const handlers: Record<string, Input> = {};
  for (const member of members.getProperties()) {
    const handler = compiler.checker.getTypeOfSymbol(member);
    handlers[member.name] = untyped.has(handler) || inputOf(compiler, handler, call.inputPosition);
  }
  return { name: is(compiler, name, "StringLiteral") ? String(name.value) : null, handlers };
}

function inputOf(compiler: Reader, handler: Type, position: number): Input {
  // A wrapped generator is an object. A wrapped function whose input is optional is a union of one
  // that takes it and one that does not.
  const functions = choicesOf(compiler, typeOfMember(compiler, handler, "_genFn") ?? handler);
  const signatures = functions.flatMap((each) => each.getCallSignatures());
  if (signatures.length === 0) return true;
  const taking = signatures.filter((each) => takes(compiler, each, position));
  const [type, ...others] = taking.map((each) => each.getTypeParameterAtPosition(position));
  if (type === undefined) return null;
  if (is(compiler, type, "Any")) return true;
  const schema = schemaOf(compiler, compiler.comparisons, type);
  return others.every((each) => each === type) ? schema : guessed(schema ?? {});
}

function takes(compiler: Compiler, signature: Signature, position: number): boolean {
  const parameters = signature.getParameters();
  const last = parameters.at(-1);
  if (!last || !compiler.hasRestParameter(signature)) return parameters.length > position;
  const { checker } = compiler;
  const rest = checker.getTypeOfSymbol(last);
  if (!checker.isTupleType(rest)) return true;
  return parameters.length - 1 + checker.getTypeArguments(rest).length > position;
}

function asAwakeable(compiler: Reader, { call, file, result }: SdkCall): Awakeable | undefined {
  const promise = result.getProperty("id") && typeOfMember(compiler, result, "promise");
  if (!promise || !/\bawakeable$/.test(call.expression.getText())) return undefined;
  const type = valueOfPromise(compiler, promise);
  const schema = type ? (schemaOf(compiler, compiler.comparisons, type) ?? { type: "null" }) : {};
  return {
    file: file.fileName,
    line: file.getLineAndCharacterOfPosition(call.expression.end).line + 1,
    schema: call.arguments.length > 0 ? guessed(schema) : schema, // the argument is a serde
  };
}

/** `RestatePromise<T>` is an intersection with `Promise<T>`, and a generator has a `Future<T>`. */
function valueOfPromise(compiler: Compiler, promise: Type): Type | undefined {
  const parts = is(compiler, promise, "Intersection") ? compiler.partsOf(promise) : [promise];
  const generic = parts.find((each) => /Promise$|^Future$/.test(each.getSymbol()?.name ?? ""));
  return generic && compiler.checker.getTypeArguments(generic)[0];
}
