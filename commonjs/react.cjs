// Node's require loads the ES module, so a program that uses both ways still has one copy.
module.exports = require('../dist/react/index.js');
