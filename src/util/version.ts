/** The version in package.json. It is spelt out so that a bundle needs no file beside it. */
export const VERSION = '0.2.0';
