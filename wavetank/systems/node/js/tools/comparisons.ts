// The strings that a program compares its values with.
//
// The type `string` does not say that a handler acts only if `event.type === "paid"`. With no such
// value among its inputs, the handler would pass without having done anything.

import { type Compiler, type Node, walk } from "./compiler.ts";

/** By the name of a member or a variable. */
export type Comparisons = ReadonlyMap<string, ReadonlySet<string>>;

interface Binary extends Node {
  readonly left: Node;
  readonly operatorToken: Node;
  readonly right: Node;
}

interface Switch extends Node {
  readonly expression: Node;
  readonly caseBlock: { readonly clauses: readonly { readonly expression?: Node }[] };
}

export function comparisonsIn({ files, kinds }: Compiler): Comparisons {
  const found = new Map<string, Set<string>>();

  function note(value: Node, other: Node | undefined): void {
    if (other?.kind !== kinds.StringLiteral) return;
    const { text } = other as Node & { text: string };
    const name = /^(?:[\w$]+[?!]?\.)*([\w$]+)$/.exec(value.getText())?.[1];
    // A comparison with the empty string is there to turn it away.
    if (name && text) found.set(name, (found.get(name) ?? new Set<string>()).add(text));
  }

  for (const file of files) {
    walk(file, (node) => {
      if (node.kind === kinds.BinaryExpression) {
        const { left, operatorToken, right } = node as Binary;
        if (!/^[=!]==?$/.test(operatorToken.getText())) return;
        note(left, right);
        note(right, left);
      }
      if (node.kind === kinds.SwitchStatement) {
        const { expression, caseBlock } = node as Switch;
        for (const clause of caseBlock.clauses) note(expression, clause.expression);
      }
    });
  }
  return found;
}
