// What Go's runtime does with signals and stacks: it preempts by SIGURG, turns faults into panics, and calls C.
package main

// #include <dlfcn.h>
// static int load(void) { void *it = dlopen("libm.so.6", RTLD_NOW); return it && !dlclose(it); }
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

func fault(pointer *int) (problem any) {
	defer func() { problem = recover() }()
	return *pointer
}

func main() {
	resizes := make(chan os.Signal, 100)
	signal.Notify(resizes, syscall.SIGWINCH)
	go func() {
		for {
		}
	}()
	loads, total := make(chan C.int), 0
	for i := 0; i < 200; i++ {
		go func() { loads <- C.load() }()
	}
	for i := 0; i < 200; i++ {
		total += int(<-loads)
	}
	runtime.GC()
	output, _ := exec.Command("echo", "child").Output()
	fmt.Println(total, fault(nil), string(output), len(resizes))
}
