// What a JVM does with signals and stacks: null checks and overflows are faults, and libraries load on demand.
public class RuntimeTour {
    static int descend(int depth) { return descend(depth + 1) + 1; }

    static void provoke() {
        int caught = 0;
        for (int round = 0; round < 50_000; round++) {
            String text = round % 10_000 == 9_999 ? null : "text";
            try { text.length(); } catch (NullPointerException error) { caught++; }
        }
        try { descend(0); } catch (StackOverflowError error) { caught++; }
        System.out.println(caught);
    }

    public static void main(String[] arguments) throws Exception {
        Thread thread = new Thread(null, RuntimeTour::provoke, "small", 150_000);
        thread.start();
        thread.join();
        System.gc();
        System.loadLibrary("zip");
        System.out.println(new ProcessBuilder("sh", "-c", "exit 4").start().waitFor());
    }
}
