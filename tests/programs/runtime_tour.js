// What Node does with signals and threads: WebAssembly's bounds checks are faults, and SIGWINCH has a handler.
const { Worker } = require("worker_threads");
const { execFileSync } = require("child_process");

let resizes = 0;
process.on("SIGWINCH", () => resizes++);
process.on("exit", () => console.log(resizes));

// A function that loads from its argument's address, in a memory of one page.
const code = "0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b";
const { f } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(code, "hex"))).exports;
try {
    f(1 << 20);
} catch (error) {
    console.log(error.message);
}
console.log(String(execFileSync("echo", ["child"])));
try {
    process.dlopen({ exports: {} }, "libresolv.so.2");
} catch (error) {
    console.log(error.code);
}
new Worker("require('worker_threads').parentPort.postMessage('worker')", { eval: true }).on("message", console.log);
