// Usage: node client-conformance.mjs SUITE_FOLDER REPORT_FILE ADAPTER [ARGUMENTS]
import { writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [suite, report, clientAdapter, ...clientArgs] = process.argv.slice(2);
const { runConformanceTests } = await import(pathToFileURL(`${suite}/dist/index.js`).href);
const { results } = await runConformanceTests({ clientAdapter, clientArgs });
writeFileSync(report, JSON.stringify(results));
process.exit(0);
