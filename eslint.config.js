import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const MAY_IMPORT = {
  util: [],
  contract: ['util'],
  kube: ['util'],
  kernel: ['contract', 'util', 'kube'],
  controllers: ['contract', 'util', 'kube', 'kernel'],
  cli: ['contract', 'util', 'kube', 'kernel', 'controllers'],
  testing: ['contract', 'util', 'kube', 'kernel', 'controllers'],
};
const LAYERS = [...Object.keys(MAY_IMPORT), 'providers', 'bin'];

const forbid = (files, regex, message) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
});

const layerRules = Object.entries(MAY_IMPORT).map(([layer, allowed]) => {
  const others = LAYERS.filter((other) => other !== layer && !allowed.includes(other));
  return forbid(
    [`src/${layer}/**`],
    `^kube-ccm|^(\\.\\./)+((${others.join('|')})/|(index|embedding)\\.js)`,
    `${layer}/ may import ${allowed.join(', ') || 'no other layer'}.`,
  );
});

export default defineConfig(
  { ignores: ['**/dist/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { 'no-undef': 'off' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // An async method without await is the plain way to meet a Promise-returning contract.
      '@typescript-eslint/require-await': 'off',
    },
  },
  { files: ['test/**', 'tools/**'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['src/**/*.ts'],
    ignores: ['src/providers/**', 'src/testing/**'],
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        ...['prom-client', 'ipaddr.js'].map((name) => ({
          name,
          allowTypeImports: true,
          message: 'Take it from util/commonjs.cjs, which loads faster.',
        })),
      ],
    },
  },
  layerRules,
  forbid(
    ['src/providers/**'],
    `^(\\.\\./)+(?!util/yaml\\.js)(${[...LAYERS, 'aws', 'haproxy'].join('|')})/`,
    'A provider imports only the package index, as an outside author would, and the one YAML loader.',
  ),
  {
    files: ['src/**'],
    ignores: ['src/cli/**', 'src/bin/**'],
    rules: {
      'no-console': 'error',
      'no-restricted-properties': [
        'error',
        ...['exit', 'exitCode', 'on', 'once', 'stdout'].map((property) => ({
          object: 'process',
          property,
          message: 'Only cli/ has process-wide effects.',
        })),
      ],
    },
  },
);
