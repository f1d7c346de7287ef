import java.net.URI;

/** Prints a page. The JVM's own properties name the proxy. */
public class Fetch {
    public static void main(String[] arguments) throws Exception {
        try (var page = URI.create(arguments[0]).toURL().openStream()) {
            page.transferTo(System.out);
        }
    }
}
