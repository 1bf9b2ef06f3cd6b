// The peer: Go's service controller with a provider that forwards every call to $CLOUD_URL.
// twin.js is the same program on kube-ccm.
package main

import (
	"os"

	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	"k8s.io/klog/v2"
)

func main() {
	settings, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}
	settings.KubeCloudShared.CloudProvider.Name = providerName

	// kube-ccm has no node or route controller, so Go must not pay for its own.
	controllers := map[string]app.ControllerInitFuncConstructor{
		names.ServiceLBController: app.DefaultInitFuncConstructors[names.ServiceLBController],
	}
	createCloud := func(*config.CompletedConfig) cloudprovider.Interface {
		return newCloud(os.Getenv("CLOUD_URL"), os.Getenv("REPLICA"))
	}
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(
		settings, createCloud, controllers, names.CCMControllerAliases(), cliflag.NamedFlagSets{}, wait.NeverStop,
	)))
}
