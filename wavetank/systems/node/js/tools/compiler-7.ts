// The compiler of TypeScript 7, which is a process of its own.

import { dirname } from "node:path";
import type * as Ast from "typescript/ast";
import type * as Ts from "typescript/sync";
import { type Compiler, isDeclarations, isOwn, OPTIONS } from "./compiler.ts";

export function openVersion7(
  ts: typeof Ts,
  ast: typeof Ast,
  entry: string,
  configFile?: string,
): Compiler {
  const api = new ts.API({ cwd: dirname(entry) });
  const config = configFile ? api.parseConfigFile(configFile) : undefined;
  const options = { ...config?.options, ...api.parseCommandLine(OPTIONS).options };
  const declarations = config?.fileNames.filter(isDeclarations) ?? [];
  const program = api.createProgram([entry, ...declarations], options);
  const ownNames = program.getSourceFileNames().filter(isOwn);
  return {
    files: ownNames.flatMap((name) => program.getSourceFile(name) ?? []),
    checker: program.getProject().checker,
    typeFlags: ts.TypeFlags,
    symbolFlags: ts.SymbolFlags,
    kinds: ast.SyntaxKind,
    partsOf: (type: Ts.UnionOrIntersectionType) => type.getTypes(),
    fileOf: ({ declaration }: Ts.Signature) => declaration?.path ?? "",
    hasRestParameter: (signature: Ts.Signature) => signature.hasRestParameter,
    close: () => api.close(),
  };
}
