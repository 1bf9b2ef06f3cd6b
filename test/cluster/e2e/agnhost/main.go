// Command agnhost holds those commands of Kubernetes' test image that its LoadBalancer tests run.
// Under emulation the whole program listens seconds after its pod is Ready, which fails a rolling update.
package main

import (
	"log"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/test/images/agnhost/netexec"
	"k8s.io/kubernetes/test/images/agnhost/pause"
	servehostname "k8s.io/kubernetes/test/images/agnhost/serve-hostname"
)

func main() {
	agnhost := &cobra.Command{Use: "agnhost"}
	agnhost.AddCommand(netexec.CmdNetexec, pause.CmdPause, servehostname.CmdServeHostname)
	if err := agnhost.Execute(); err != nil {
		log.Fatal(err)
	}
}
