// Given to mocha's --require, this runs every node on the portable core, in this process and in those that tests start.
process.env.MILLRACE_CORE = 'wasm';
