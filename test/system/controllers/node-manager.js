// A manager whose cloud has instances and nothing else. $MACHINES gives them, by name.
import { runCloudControllerManager } from 'kube-ccm/cli';
import { FakeCloud } from 'kube-ccm/testing';

await runCloudControllerManager({
  name: 'nodes',
  createCloud() {
    const cloud = new FakeCloud();
    for (const [name, fields] of Object.entries(JSON.parse(process.env.MACHINES)))
      cloud.addMachine(name, fields);
    return { instances: cloud.instances };
  },
});
