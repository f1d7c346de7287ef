import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;

/** `java ReadLine.java PROXY_HOST PROXY_PORT HOST PORT` prints what it is sent. */
public class ReadLine {
    public static void main(String[] args) throws Exception {
        var proxy = new InetSocketAddress(args[0], Integer.parseInt(args[1]));
        try (var socket = new Socket(new Proxy(Proxy.Type.SOCKS, proxy))) {
            socket.connect(new InetSocketAddress(args[2], Integer.parseInt(args[3])), 5000);
            System.out.println(new String(socket.getInputStream().readAllBytes()));
        }
    }
}
