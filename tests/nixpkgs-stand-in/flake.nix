# Just enough of nixpkgs to evaluate the dev shell offline. A package is a made-up store path.
{
  outputs =
    _:
    let
      genAttrs = names: f: builtins.listToAttrs (map (name: { inherit name; value = f name; }) names);
      names = [
        "actionlint" "chromium" "curl" "dante" "firefox-esr" "git" "gitea" "gnumake" "microsocks"
        "pgbouncer" "postgresql" "python311" "python312" "python313" "redis" "ruff" "uv" "zlib"
        "cairo" "dbus" "ffmpeg" "gobject-introspection" "gtk3" "ninja" "pkg-config" "webkitgtk_4_1"
        "nodejs" "xdotool" "xvfb"
      ];
      pkgs = genAttrs names (name: "/store/${name}") // {
        mkShell = shell: shell;
        writeShellScriptBin = name: text: builtins.seq text "/store/${name}";
        stdenv.cc.cc.lib = "/store/gcc";
      };
    in
    {
      lib = {
        inherit genAttrs;
        makeLibraryPath = paths: builtins.concatStringsSep ":" (map (path: "${path}/lib") paths);
      };
      legacyPackages = genAttrs [ "x86_64-linux" "aarch64-linux" ] (_: pkgs);
    };
}
