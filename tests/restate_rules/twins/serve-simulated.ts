// The endpoint in the simulator, where each deployment is a process of its own.

import { deploy } from "./deployment.ts";

await deploy("http://probe");
