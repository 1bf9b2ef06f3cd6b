// A binary with controllers from defineController. It prints what each reconcile saw.
import { defineController } from 'kube-ccm';
import { runCloudControllerManager } from 'kube-ccm/cli';

const FINALIZER = 'example.com/widget';
let failures = Number(process.env.FAILURES ?? 0);

const namesOf = (cache) =>
  cache
    .list()
    .map(({ metadata }) => metadata.name)
    .sort();

const firewall = defineController({
  watches: { services: { apiVersion: 'v1', resource: 'services', keys: () => ['firewall'] } },
  async reconcile({ caches }) {
    if (failures-- > 0) throw new Error('the firewall is busy');
    console.log(`open ${namesOf(caches.services)}`);
  },
  preview({ caches }) {
    if (failures > 0) throw new Error('the firewall is busy');
    return [`would open ${namesOf(caches.services)}`];
  },
});

const widgets = defineController({
  offByDefault: true,
  watches: { widgets: { apiVersion: 'example.com/v1', resource: 'widgets' } },
  async reconcile({ key, caches, read, write, events }) {
    const widget = caches.widgets.get(key);
    if (!widget) return;
    if (widget.metadata.deletionTimestamp) return write.removeFinalizer(widget, FINALIZER);
    await write.addFinalizer(widget, FINALIZER);
    const secret = await read({ apiVersion: 'v1', resource: 'secrets', namespace: 'default', name: 'paint' });
    await write.annotations(widget, { 'example.com/id': '7' });
    await write.status(widget, { colour: atob(secret.data.colour) });
    events.normal(widget, 'Painted', 'Painted it');
  },
});

await runCloudControllerManager({
  name: 'custom',
  createCloud: () => ({ controllers: { firewall, widgets } }),
});
