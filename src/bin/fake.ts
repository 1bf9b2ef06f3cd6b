import { z } from 'zod';
import { annotation } from '../provider/annotation-schemas.js';
import type { CloudProvider } from '../provider/contract.js';
import { messageOf } from '../runtime/error-text.js';
import { parseDocument } from '../runtime/yaml.js';
import { FakeCloudProvider } from '../testing/fake-provider.js';

const schema = z.strictObject({ ipMode: annotation.enum(['VIP', 'Proxy']).optional() });

export function createFakeProvider(cloudConfig = ''): CloudProvider {
  try {
    return new FakeCloudProvider(parseDocument(cloudConfig, schema));
  } catch (error) {
    throw new Error(`--cloud-config: ${messageOf(error)}; the fake provider reads only ipMode`, {
      cause: error,
    });
  }
}
