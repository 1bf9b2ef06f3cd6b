export { createHaproxyProvider, type HaproxyProviderOptions } from './provider.js';
