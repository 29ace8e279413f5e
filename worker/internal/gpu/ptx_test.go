package gpu

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringside/ringside/collectives"
	"github.com/ringside/ringside/worker/internal/pattern"
)

const (
	floatNumber = 7
	dtypeCount  = 12
	opCount     = 5
)

func kernelModules() []string {
	return []string{"control", "data", "direct", "packet", "program", "reduce"}
}

// assemble runs ptxas, the compiler that the driver has built in, and returns
// its report on registers and spills.
func assemble(t *testing.T, module string, arch, dtype, op int, flags ...string) string {
	t.Helper()
	unable := t.Skipf
	if os.Getenv("CI") != "" {
		unable = t.Fatalf
	}
	if _, err := exec.LookPath("ptxas"); err != nil {
		unable("needs ptxas, from CUDA 12.8 or 12.9, on PATH")
	}
	ptx, err := modulePTX(module, arch/10, dtype, op)
	if err != nil {
		t.Fatal(err)
	}
	source := filepath.Join(t.TempDir(), module+".ptx")
	if err := os.WriteFile(source, []byte(ptx), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("ptxas", append(flags, "--verbose", fmt.Sprint("--gpu-name=sm_", arch), source, "--output-file", source+".cubin")...).CombinedOutput()
	if strings.Contains(string(out), "is not defined for option") {
		unable("this ptxas does not know sm_%d; those of CUDA 12.8 and 12.9 know all", arch)
	}
	if err != nil {
		t.Fatalf("%s, type %d, op %d: %v\n%s", module, dtype, op, err, out)
	}
	return string(out)
}

func TestEveryModuleAssemblesFromP100ToB200(t *testing.T) {
	for _, arch := range []int{60, 70, 75, 80, 86, 89, 90, 100, 120} {
		t.Run(fmt.Sprint("sm_", arch), func(t *testing.T) {
			t.Parallel()
			for _, module := range kernelModules() {
				if report := assemble(t, module, arch, floatNumber, 0); !strings.Contains(report, "registers") {
					t.Errorf("%s has no kernel:\n%s", module, report)
				}
			}
		})
	}
}

// Their widest lanes need nearly all registers, and a spill would slow every small message down.
func TestThePacketKernelsDoNotSpillOnHopper(t *testing.T) {
	t.Parallel()
	for _, dtype := range []collectives.DType{collectives.Half, collectives.Float, collectives.BFloat16} {
		if report := assemble(t, "packet", 90, pattern.DTypeNumber(dtype), 0); strings.Count(report, " 0 bytes spill stores") != 2 {
			t.Errorf("%s: want two kernels without spills:\n%s", dtype, report)
		}
	}
}

func TestEveryReductionAssembles(t *testing.T) {
	for _, arch := range []int{60, 70, 90} {
		t.Run(fmt.Sprint("sm_", arch), func(t *testing.T) {
			t.Parallel()
			for i := range dtypeCount * opCount {
				assemble(t, "reduce", arch, i/opCount, i%opCount, "--opt-level=0")
			}
		})
	}
}

// One GPU has one L2 cache, so running there would not reveal any of these.
func TestKernelsKeepTheRulesForManyGPUs(t *testing.T) {
	for _, major := range []int{6, 7, 9} {
		for _, module := range kernelModules() {
			ptx, err := modulePTX(module, major, floatNumber, 0)
			if err != nil {
				t.Fatal(err)
			}
			for text, fault := range map[string]string{
				"ld.global.nc": "a non-coherent load",
				".gpu.":        "an order that holds within one GPU only",
				"membar.gl":    "a fence that holds within one GPU only",
				"// @":         "a reduction that was not put in",
			} {
				if strings.Contains(ptx, text) {
					t.Errorf("%s for major %d has %s (%s)", module, major, fault, text)
				}
			}
		}
	}
}

func TestPTXRefusesWhatItLacks(t *testing.T) {
	if _, err := modulePTX("program", 5, floatNumber, 0); err == nil || !strings.Contains(err.Error(), "Pascal") {
		t.Errorf("Maxwell: got %v, want an error that names Pascal", err)
	}
	if _, err := modulePTX("program", 9, dtypeCount, 0); err == nil {
		t.Error("an unknown type gave no error")
	}
}
