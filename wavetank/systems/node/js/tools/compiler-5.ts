// The compiler of TypeScript 5 and 6, which is a library.

import { dirname } from "node:path";
import type * as Ts from "typescript-5";
import { type Compiler, isDeclarations, isOwn, OPTIONS } from "./compiler.ts";

export function openVersion5(ts: typeof Ts, entry: string, configFile?: string): Compiler {
  const json = configFile ? ts.readConfigFile(configFile, ts.sys.readFile).config : { files: [] };
  const config = ts.parseJsonConfigFileContent(json, ts.sys, dirname(configFile ?? entry));
  const options = { ...config.options, ...ts.parseCommandLine(OPTIONS).options };
  const program = ts.createProgram([entry, ...config.fileNames.filter(isDeclarations)], options);
  return {
    files: program.getSourceFiles().filter((file) => isOwn(file.fileName)),
    checker: program.getTypeChecker(),
    typeFlags: ts.TypeFlags,
    symbolFlags: ts.SymbolFlags,
    kinds: ts.SyntaxKind,
    partsOf: (type: Ts.UnionOrIntersectionType) => type.types,
    fileOf: ({ declaration }: Ts.Signature) => declaration?.getSourceFile().fileName ?? "",
    hasRestParameter: ({ declaration }: Ts.Signature) =>
      declaration !== undefined && ts.hasRestParameter(declaration),
    close(): void {},
  };
}
