import com.yahoo.labs.samoa.instances.Instance;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import moa.classifiers.Classifier;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/** For each LEARNER FILE SECONDS, prints how many rows it predicts and learns per CPU-second of this thread. */
public class MoaTimer {
    public static void main(String[] arguments) throws Exception {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        ArffFileStream stream = null;
        List<Instance> rows = new ArrayList<>();
        for (int trial = 0; trial < arguments.length; trial += 3) {
            if (trial == 0 || !arguments[trial + 1].equals(arguments[trial - 2])) {
                stream = new ArffFileStream(arguments[trial + 1], -1);
                rows.clear();
                while (stream.hasMoreInstances()) {
                    rows.add(stream.nextInstance().getData());
                }
            }
            Classifier learner = (Classifier) ClassOption.cliStringToObject(arguments[trial], Classifier.class, null);
            learner.setModelContext(stream.getHeader());
            learner.prepareForUse();

            double seconds = Double.parseDouble(arguments[trial + 2]), elapsed = 0;
            long started = clock.getCurrentThreadCpuTime();
            int done = 0;
            while (elapsed < seconds) {
                // The clock is read seldom enough not to count.
                for (int stop = done + 1 + done / 20; done < stop; done++) {
                    Instance row = rows.get(done % rows.size());
                    learner.getVotesForInstance(row);
                    learner.trainOnInstance(row);
                }
                elapsed = (clock.getCurrentThreadCpuTime() - started) / 1e9;
            }
            System.out.println(done / elapsed);
        }
    }
}
