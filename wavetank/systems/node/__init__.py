"""TypeScript and JavaScript in the simulator, in a Node child that runs in lock-step with it."""
