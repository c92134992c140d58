      - name: Make a folder that starts on any machine
        run: |
          cargo cuda bundle --release --out-dir dist
          tar -czf bundle.tar.gz -C dist .
      - uses: actions/upload-artifact@v4
        with:
          name: bundle
          path: bundle.tar.gz
