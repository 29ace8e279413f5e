package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/ringside/ringside/internal/predict/machines"
	"github.com/ringside/ringside/topo"
)

// soak looks for wrong data and hangs on one GPU.
func (b *bench) soak() {
	const (
		methods = "run --backend cuda --gpus 0 -T 20 --algo ring,tree,direct,oneshot,twoshot,pairwise"
		every   = methods + " --engine all --placement all --samples 1 -n 3"
		// Multiplying by 37 gives sizes that fill no vector, tile or part.
		sizes  = " -b 4 -e 8M -f 37"
		types  = methods + " --samples 1 -n 2 --np 3 -d all -o all"
		delays = methods + " --engine kernel --np 2,8 -b 20004 -e 20004 --soak 30000"
	)
	packets := []string{`RINGSIDE_TEST_CHOICES=[{"protocol":"packet"}]`}
	fenced := []string{`RINGSIDE_TEST_CHOICES=[{"protocol":"fenced"}]`}
	fullPackets := []string{`RINGSIDE_TEST_CHOICES=[{"protocol":"packet","blocks":1024,"tile_bytes":2048}]`}
	// The batches of a trial are not checked, so these rows keep to the default choice.
	noTrial := []string{`RINGSIDE_TEST_CHOICES=[{}]`}
	printRow("Check", "Rows", "Operations", "Wrong elements", "Failed rows")
	fmt.Println("|---|---|---|---|---|")
	for _, c := range []struct {
		title string
		command
	}{
		{"every algorithm, engine and path; 2, 3, 4 and 8 ranks", command{name: "methods", flags: every + " --np 2,3,4,8 --path p2p,staged -b 4 -e 300M -f 37", env: noTrial}},
		{"every collective; 1, 3 and 8 ranks", command{name: "collectives", flags: every + sizes + " --np 1,3,8 --path p2p,staged --collective all", env: noTrial}},
		{"every collective, fenced at all sizes; 3 and 8 ranks", command{name: "collectives-fenced", flags: methods + sizes + " --engine kernel --placement all --samples 1 -n 3 --np 3,8 --collective all", env: fenced}},
		{"every type and op, fenced; 3 ranks", command{name: "types", flags: types + " --engine all -b 100003 -e 100003", env: fenced}},
		{"every type and op, in packets; 3 ranks", command{name: "types-packets", flags: types + " --engine kernel -b 11 -e 400K -f 183", env: packets}},
		{"grids that fill the GPU, many first launches; 2, 3 and 4 ranks", command{name: "full-grids", flags: methods + " --engine kernel --np 2,3,4 -b 8M -e 10M -i 32K --samples 2 -n 3 --blocks 200"}},
		{"grids that fill the GPU, in packets; 3 and 8 ranks", command{name: "full-grids-packets", flags: methods + " --engine kernel --np 3,8 -b 100004 -e 500004 -i 50000 --samples 2 -n 3", env: fullPackets}},
		{"long batches of small messages, every collective; 2, 5, 8 and 9 ranks", command{name: "long-batches", flags: methods + " --engine kernel --np 2,5,8,9 --collective all --placement all -b 44 -e 30K -f 23 -n 200 --samples 3"}},
		{"laid out as a DGX-1; 2, 3, 4 and 8 ranks", command{name: "dgx1", flags: every + sizes + " --np 2,3,4,8 --topo -", stdin: matrixOf("dgx1-v100"), env: noTrial}},
		{"laid out as bridged pairs; 2, 3, 4 and 8 ranks", command{name: "pairs", flags: every + sizes + " --np 2,3,4,8 --topo -", stdin: matrixOf("pcie-bridged-pairs"), env: noTrial}},
		{"random delays, fenced; 2 and 8 ranks", command{name: "delays", flags: delays, env: fenced}},
		{"random delays, in packets; 2 and 8 ranks", command{name: "delays-packets", flags: delays, env: packets}},
		{"random delays, in packets, grids that fill the GPU; 8 ranks", command{name: "delays-full", flags: methods + " --engine kernel --np 8 -b 300004 -e 300004 --soak 3000", env: fullPackets}},
		{"random delays, every collective in packets, both paths; 3 ranks", command{name: "delays-collectives", flags: methods + " --engine kernel --np 3 --collective all --path p2p,staged -b 5004 -e 5004 --soak 5000", env: packets}},
		{"random delays, copy engine; 3 ranks", command{name: "delays-copy", flags: methods + " --engine copy --np 3 -b 20004 -e 20004 --soak 30000"}},
	} {
		var measured, operations, wrong, failed int64
		for _, m := range b.run(c.command).Measurements {
			if m.Failed {
				failed++
			} else if m.Wrong != nil {
				measured, operations, wrong = measured+1, operations+int64(m.Batch*len(m.SamplesUS)), wrong+*m.Wrong
			}
		}
		if measured == 0 || wrong > 0 || failed > 0 {
			b.missed++
		}
		printRow(c.title, fmt.Sprint(measured), fmt.Sprint(operations), fmt.Sprint(wrong), fmt.Sprint(failed))
	}
}

// matrixOf prints a built-in machine as nvidia-smi topo -m would.
func matrixOf(name string) string {
	m, err := machines.Lookup(name, "", topo.PCIe{})
	if err != nil {
		log.Fatal(err)
	}
	var text strings.Builder
	for gpu := range m.GPUs {
		fmt.Fprintf(&text, "\tGPU%d", gpu)
	}
	for from := range m.GPUs {
		fmt.Fprintf(&text, "\nGPU%d", from)
		for to := range m.GPUs {
			fmt.Fprintf(&text, "\t%s", m.Link(from, to))
		}
	}
	return text.String() + "\n"
}
