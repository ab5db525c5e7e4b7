// What we ask of TypeScript's compiler. Versions 5 and 6 have one API, and 7 has another.

export interface Type {
  readonly flags: number;
  readonly value?: unknown; // of a literal
  getCallSignatures(): readonly Signature[];
  getProperties(): readonly Member[];
  getProperty(name: string): Member | undefined;
  getStringIndexType(): Type | undefined;
  getNumberIndexType(): Type | undefined;
  getSymbol(): Member | undefined;
}

export interface Member {
  readonly name: string;
  readonly flags: number;
}

export interface Signature {
  getParameters(): readonly Member[];
  getTypeParameterAtPosition(position: number): Type; // the type of that parameter
}

export interface Node {
  readonly kind: number;
  readonly end: number;
  getText(): string;
  forEachChild(visit: (child: Node) => void): void;
}

export interface SourceFile extends Node {
  readonly fileName: string;
  getLineAndCharacterOfPosition(position: number): { line: number };
}

interface Checker {
  getTypeAtLocation(node: Node): Type;
  getTypeOfSymbol(member: Member): Type;
  getTypeArguments(type: Type): readonly Type[];
  getBaseConstraintOfType(type: Type): Type | undefined;
  isArrayType(type: Type): boolean;
  isTupleType(type: Type): boolean;
  typeToString(type: Type): string;
}

export type TypeFlag =
  | ("Any" | "Unknown" | "Never" | "Void" | "Undefined" | "Null" | "TypeParameter")
  | ("String" | "Number" | "Boolean" | "StringLiteral" | "NumberLiteral" | "BooleanLiteral")
  | ("StringLike" | "NumberLike" | "Union" | "Intersection" | "Object" | "NonPrimitive");

type Kind =
  | ("CallExpression" | "PropertyAssignment" | "ShorthandPropertyAssignment")
  | ("BinaryExpression" | "SwitchStatement" | "StringLiteral");

export interface Compiler {
  readonly files: readonly SourceFile[]; // the user's own
  readonly checker: Checker;
  // The numbers behind these names differ between versions.
  readonly typeFlags: Record<TypeFlag, number>;
  readonly symbolFlags: Record<"Optional", number>;
  readonly kinds: Record<Kind, number>;
  /** The types that a union or an intersection is made of. */
  partsOf(type: Type): readonly Type[];
  fileOf(signature: Signature): string;
  hasRestParameter(signature: Signature): boolean;
  close(): void;
}

/** These win over the user's tsconfig.json, so that the program is read as esbuild bundles it. */
export const OPTIONS = [
  ...["--target", "esnext", "--lib", "esnext", "--module", "esnext"],
  ...["--moduleResolution", "bundler", "--allowJs", "--strictNullChecks", "--noEmit"],
];

export function isOwn(file: string): boolean {
  return !file.includes("/node_modules/") && !isDeclarations(file);
}

/** Such a file may declare global types, with no import that leads to it. */
export function isDeclarations(file: string): boolean {
  return /\.d\.[cm]?ts$/.test(file);
}

export function walk(node: Node, visit: (node: Node) => void): void {
  visit(node);
  node.forEachChild((child) => walk(child, visit));
}

export function is(compiler: Compiler, type: Type, ...flags: TypeFlag[]): boolean {
  return flags.some((flag) => (type.flags & compiler.typeFlags[flag]) !== 0);
}

/** The members of a union, or else the type alone. */
export function choicesOf(compiler: Compiler, type: Type): readonly Type[] {
  return is(compiler, type, "Union") ? compiler.partsOf(type) : [type];
}

export function typeOfMember(compiler: Compiler, type: Type, name: string): Type | undefined {
  const member = type.getProperty(name);
  return member && compiler.checker.getTypeOfSymbol(member);
}
