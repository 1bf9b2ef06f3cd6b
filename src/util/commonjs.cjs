// The CommonJS packages that every start needs. Node.js would scan the source of each one that an ES module imports,
// and prom-client's index would load some seventy files that we never use. That was a fifth of the start.
exports.ipaddr = require('ipaddr.js');

/** @type {typeof import('prom-client').Counter} */
exports.Counter = require('prom-client/lib/counter.js');
/** @type {typeof import('prom-client').Gauge} */
exports.Gauge = require('prom-client/lib/gauge.js');
/** @type {typeof import('prom-client').Histogram} */
exports.Histogram = require('prom-client/lib/histogram.js');
/** @type {typeof import('prom-client').Registry & { globalRegistry: import('prom-client').Registry }} */
exports.Registry = require('prom-client/lib/registry.js');
/** @type {typeof import('prom-client').exponentialBuckets} */
exports.exponentialBuckets = require('prom-client/lib/bucketGenerators.js').exponentialBuckets;

/** Only JSON logs need it. */
exports.loadPino = () => require('pino').pino;
