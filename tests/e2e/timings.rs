//! `cargo cuda build --timings`

use std::fs;

use cuda_tests::{Headers, Project, Run, Spec, in_browser};

/// The text of each cell of the table under this heading, by row.
fn rows(page: &str, title: &str) -> Vec<Vec<String>> {
    let section = page.split_once(&format!("<h2>{title}</h2>")).unwrap().1.split("</section>").next().unwrap();
    let text = |cell: &str| cell.split_once('>').unwrap().1.split("</td>").next().unwrap().to_owned();
    section.split("<tr>").skip(2).map(|row| row.split("<td").skip(1).map(text).collect()).collect()
}

fn written(project: &Project) -> String {
    fs::read_to_string(project.target.join("cuda-timings.html")).unwrap()
}

#[test]
fn the_page_shows_what_ran_in_this_build_and_names_stay_text() {
    let project = Project::prebuilt(&[Spec::new().dir("cuda").compile_fatbin("k")]).with_headers(Headers::None);
    let source = "template <int N> __global__ void fill(int* p) { *p = N; }\ntemplate __global__ void fill<3>(int*);\n";
    // Were its name taken for markup, the browser would add an element with this id.
    project.write("cuda/<p id=escaped>.cu", source).write("cuda/b.cu", "__global__ void other(int* p) { *p = 1; }\n");
    let path = project.target.join("cuda-timings.html");
    project.cargo_cuda("build --archs 80").ok();
    assert!(!path.exists());

    let ran = project.cargo_cuda("build --archs 80,90 --timings").ok();
    assert_eq!(ran.stdout, format!("timings: {}\n", path.display()));
    let page = in_browser(&path);
    assert!(!page.contains("<p id=\"escaped"));
    // The script draws the axis.
    assert!(page.contains("<div class=\"axis\"><span") && page.contains(">b.cu sm_90</i>"));
    assert_eq!(page.matches("<path").count(), 2, "cores and memory");
    // sm_80 came from the cache, with the times that ptxas printed for it.
    let ptxas = rows(&page, "Tools and cache hits").into_iter().find(|row| row[5] == "ptxas").unwrap();
    assert_eq!(ptxas[3..5], ["2", "2"]);
    let mut kernels: Vec<_> = rows(&page, "Kernels").iter().map(|row| row[1..].join(" ")).collect();
    kernels.sort();
    assert_eq!(kernels, ["1 cuda/&lt;p id=escaped&gt;.cu fill&lt;3&gt;", "1 cuda/b.cu other"]);
    let chain = rows(&page, "Critical path");
    assert_eq!([&chain[1][1], &chain[2][1]], ["cicc sm_90", "ptxas sm_90"]);

    let ran = project.cargo_cuda("build --archs 80,90 --timings --message-format json").ok();
    assert_eq!(ran.messages("timings")[0]["path"], path.to_str().unwrap());
    let page = written(&project);
    assert!(page.contains("1 build script that did not run") && !page.contains("b.cu"));

    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    project.cargo_cuda("build --archs 80,90 --timings").exits(2).says("cuda-timings.html");
}
